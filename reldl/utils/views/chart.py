"""Line and bar charts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, pairwise

from markupsafe import Markup

from reldl.utils.times import to_datetime
from reldl.utils.views.axes import Axis, number_axis, time_axis
from reldl.utils.views.markup import COLORS, svg, tag
from reldl.utils.views.wording import SPARKS, shortened, written

Points = Sequence[tuple[float, float]]

_HEIGHT = 220
# The margins around the plot, in pixels.
_LEFT = 52
_RIGHT = 32
_TOP = 20
_BOTTOM = 38
_MOST_DOTS = 40
_SPARK_WIDTH = 40


@dataclass(frozen=True)
class Chart:
    """Named series of points, which show as SVG or as sparklines. Points that are not finite are left out."""

    title: str
    x_name: str
    series: Mapping[str, Points]
    timed: bool = False
    """Whether x holds instants."""
    percent: bool = False
    """Whether the numbers are shares."""
    bars: bool = False
    diagonal: bool = False
    """Whether to draw y = x, and give both axes one scale."""
    bands: Mapping[str, float] = field(default_factory=dict)
    """Named stretches of x, by where each starts."""
    marks: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """Points to ring, by name."""
    width: int = 440

    def html(self) -> Markup:
        if not self._points:
            return Markup()
        colors = dict(zip(self._points, cycle(COLORS)))
        drawn = (shape for name, color in colors.items() for shape in self._series(name, color))
        picture = svg(self.width, _HEIGHT, self.title, *self._bands(), *self._frame(), *drawn, *self._marks())
        keys = [
            tag("span", tag("i", style=f"background:{color}"), shortened(name, 30))
            for name, color in colors.items()
        ]
        legend = tag("div", *keys, class_="legend") if len(keys) > 1 else ""
        return tag("figure", tag("figcaption", self.title), picture, legend, style=f"width:{self.width}px")

    def text(self) -> str:
        """A sparkline for each series."""
        widest = max(map(len, self._points), default=0)
        lines = []
        for name, points in self._points.items():
            stride = math.ceil(len(points) / _SPARK_WIDTH)
            heights = [self._y_axis.share(y) for _, y in points[::stride]]
            spark = "".join(SPARKS[round(height * (len(SPARKS) - 1))] for height in heights)
            ends = dict.fromkeys(self._reading(*point) for point in (points[0], points[-1]))
            lines.append(f"  {name:{widest}}  {spark}  {' to '.join(ends)}")
        return "\n".join([f"{self.title}, by {self.x_name}", *lines]) if lines else ""

    @cached_property
    def _points(self) -> dict[str, Points]:
        finite = {name: list(filter(_is_finite, points)) for name, points in self.series.items()}
        return {name: points for name, points in finite.items() if points}

    @cached_property
    def _x_axis(self) -> Axis:
        values = [x for points in self._points.values() for x, _ in points]
        if self.timed:
            return time_axis(values, self.width - _LEFT - _RIGHT)
        return self._y_axis if self.diagonal else number_axis(values, self.percent)

    @cached_property
    def _y_axis(self) -> Axis:
        values = [y for points in self._points.values() for _, y in points]
        if self.diagonal:
            values += [x for points in self._points.values() for x, _ in points]
        if self.bars or self.percent:
            values.append(0)
        return number_axis(values, self.percent)

    def _x(self, value: float) -> float:
        return _LEFT + (self.width - _LEFT - _RIGHT) * self._x_axis.share(value)

    def _y(self, value: float) -> float:
        return _HEIGHT - _BOTTOM - (_HEIGHT - _TOP - _BOTTOM) * self._y_axis.share(value)

    def _reading(self, x: float, y: float) -> str:
        value = f"{y:.1%}" if self.percent else written(y)
        position = to_datetime(int(x)) if self.timed else x
        return f"{value} at {written(position)}"

    def _frame(self) -> Iterator[Markup]:
        right = self.width - _RIGHT
        floor = _HEIGHT - _BOTTOM
        for value, label in self._y_axis.ticks.items():
            yield tag("path", d=f"M{_LEFT} {self._y(value):.1f}H{right}", stroke="#8884")
            yield tag("text", label, x=_LEFT - 6, y=self._y(value) + 4, text_anchor="end", opacity=0.8)
        for value, label in self._x_axis.ticks.items():
            yield tag("path", d=f"M{self._x(value):.1f} {floor}v4", stroke="#888")
            yield tag("text", label, x=self._x(value), y=floor + 17, text_anchor="middle", opacity=0.8)
        yield tag(
            "text", self.x_name, x=(_LEFT + right) / 2, y=_HEIGHT - 4, text_anchor="middle", opacity=0.8
        )
        if self.diagonal:
            yield tag("path", d=f"M{_LEFT} {floor}L{right} {_TOP}", stroke="#888", stroke_dasharray="4 4")

    def _bands(self) -> Iterator[Markup]:
        edges = [_LEFT, *map(self._x, list(self.bands.values())[1:]), self.width - _RIGHT]
        free = float(self.width)
        height = _HEIGHT - _BOTTOM - _TOP
        for band, name in reversed(list(enumerate(self.bands))):
            left, right = edges[band : band + 2]
            yield tag(
                "rect", x=left, y=_TOP, width=right - left, height=height, fill="#888", opacity=0.13 * band
            )
            # A narrow band pushes the name before it to the left.
            start = min((left + right) / 2 - 3.5 * len(name), free - 7 * len(name))
            yield tag("text", name, x=start, y=_TOP - 6)
            free = start - 4

    def _series(self, name: str, color: str) -> Iterator[Markup]:
        points = self._points[name]
        pixels = [(self._x(x), self._y(y)) for x, y in points]
        hints = (tag("title", f"{name}: {self._reading(*point)}") for point in points)
        if self.bars:
            gaps = sorted(right - left for (left, _), (right, _) in pairwise(pixels)) or [math.inf]
            wide = max(min(0.8 * gaps[len(gaps) // 2], 20), 1)
            for (x, y), hint in zip(pixels, hints, strict=True):
                yield tag("rect", hint, x=x - wide / 2, y=y, width=wide, height=self._y(0) - y, fill=color)
            return
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in pixels)
        yield tag(
            "polyline", points=line, fill="none", stroke=color, stroke_width=1.8, stroke_linejoin="round"
        )
        if len(points) <= _MOST_DOTS:
            for (x, y), hint in zip(pixels, hints, strict=True):
                yield tag("circle", hint, cx=x, cy=y, r=2.6, fill=color)

    def _marks(self) -> Iterator[Markup]:
        for name, (x, y) in self.marks.items():
            yield tag("circle", cx=self._x(x), cy=self._y(y), r=5.5, fill="none", stroke="currentColor")
            yield tag("text", name, x=self._x(x) + 3, y=self._y(y) - 9)


def _is_finite(point: tuple[float, float]) -> bool:
    return all(value is not None and math.isfinite(value) for value in point)
