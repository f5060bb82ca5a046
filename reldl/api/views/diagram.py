"""The schema diagram."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, pairwise
from typing import NamedTuple
from unicodedata import east_asian_width

from markupsafe import Markup

from reldl.api.views.layout import Layout, Slot, arrange
from reldl.data.schema import Link
from reldl.utils.views.markup import COLORS, svg, tag
from reldl.utils.views.wording import counted

_LINE = 16
_HEAD = 38
_PAD = 7
_GUTTER = 64
_MARGIN = 16
_ROLE_WIDTH = 32
_LETTER = 6.6
_MOST_LETTERS = 28
_MOST_LEFT_OUT = 3
_LEAST_SCALE = 0.8


@dataclass(frozen=True)
class Box:
    """What the diagram says about one table."""

    name: str
    size: str
    key: Sequence[str]
    clock: str | None
    links: Sequence[Link]
    inferred: Collection[Link] = ()
    left_out: Sequence[str] = ()


class _Line(NamedTuple):
    role: str
    words: str
    link: Link | None = None

    @property
    def caption(self) -> str:
        """Among many arrows one is hard to follow, so a link names its parent unless its own name does."""
        if self.link is None or self.link.parent.lower().removesuffix("s") in self.words.lower():
            return self.words
        return f"{self.words} \N{RIGHTWARDS ARROW} {self.link.parent}"


@dataclass(frozen=True)
class Diagram:
    boxes: Sequence[Box]

    def html(self) -> Markup:
        width = max(left + self._widths[column] for column, left in self._lefts.items()) + _MARGIN
        links = []
        for box in self.boxes:
            for position, line in enumerate(_lines(box)):
                if line.link:
                    links.append(self._link(box, position, line.link))
        # On a narrow page the diagram scrolls rather than shrinks beyond reading.
        picture = svg(
            width,
            self._layout.height,
            f"Schema of {counted(len(self.boxes), 'table')}",
            *links,
            *map(self._box, self.boxes),
            style=f"min-width:{width * _LEAST_SCALE:.0f}px",
        )
        legend = "Arrows point from a link to its parent table."
        if any(box.inferred for box in self.boxes):
            legend += " Dashed ones were inferred."
        if any(box.left_out for box in self.boxes):
            legend += " Struck columns are left out."
        return tag("figure", tag("div", picture, class_="scroll"), tag("div", legend, class_="legend"))

    def text(self) -> str:
        lines = []
        for box in self.boxes:
            lines.append(f"{box.name} ({box.size})")
            for role, words, link in _lines(box, len(box.left_out)):
                line = f"  {role:4}  {words}"
                if link:
                    line += f" -> {link.parent}"
                if link in box.inferred:
                    line += " (inferred)"
                lines.append(line)
        return "\n".join(lines)

    @cached_property
    def _layout(self) -> Layout:
        links = [(link.parent, link.child) for box in self.boxes for link in box.links]
        return arrange({box.name: _height(box) for box in self.boxes}, links)

    @cached_property
    def _widths(self) -> dict[int, float]:
        widths: dict[int, float] = {}
        for box in self.boxes:
            lines = [_ROLE_WIDTH + _span(_fitted(line.caption)) for line in _lines(box)]
            needed = 2 * _PAD + max(1.3 * _span(_fitted(box.name)), _span(box.size), *lines)
            column = self._layout.columns[box.name]
            widths[column] = max(widths.get(column, 0), needed)
        return widths

    @cached_property
    def _lefts(self) -> dict[int, float]:
        lefts = {}
        for column in self._widths:
            lefts[column] = _MARGIN + sum(self._widths[earlier] + _GUTTER for earlier in range(column))
        return lefts

    @cached_property
    def _colors(self) -> dict[str, str]:
        """Links take their parent's colour, which differs from those of the parents near it."""
        parents = {link.parent for box in self.boxes for link in box.links}
        return dict(zip(sorted(parents, key=self._corner), cycle(COLORS[:-1])))

    def _corner(self, table: str) -> tuple[float, float]:
        column = self._layout.columns[table]
        return self._lefts[column], self._layout.tops[Slot(table, column)]

    def _box(self, box: Box) -> Markup:
        left, top = self._corner(box.name)
        width = self._widths[self._layout.columns[box.name]]
        color = self._colors.get(box.name, COLORS[-1])
        return tag(
            "g",
            tag("rect", width=width, height=_height(box), rx=5, fill="#8881", stroke=color),
            tag("rect", width=width, height=_HEAD, rx=5, fill=color, opacity=0.2),
            _words(box.name, x=_PAD, y=16, font_size=13, font_weight=600),
            tag("text", box.size, x=_PAD, y=31, font_size=11, opacity=0.8),
            *_rows(box),
            transform=f"translate({left:.1f} {top:.1f})",
            class_="table",
        )

    def _link(self, box: Box, line: int, link: Link) -> Markup:
        route = self._layout.route(link.parent, link.child)
        drops = {link.parent: _HEAD / 2, link.child: _HEAD + _LINE * (line + 0.7)}
        if link.parent == link.child:
            x, top = self._corner(box.name)
            y = top + _HEAD / 2
            way = 1
            path = f"M{x:.1f} {top + drops[link.child]:.1f}h-12V{y:.1f}h12"
        else:
            # The route starts at the parent, except for a link that closes a cycle.
            way = -1 if route[0].table == link.parent else 1
            levels = [self._layout.tops[slot] for slot in route]
            levels[0] += drops[route[0].table]
            levels[-1] += drops[route[-1].table]
            ends = [self._lefts[slot.column] + self._widths[slot.column] for slot in route]
            path = f"M{ends[0]:.1f} {levels[0]:.1f}"
            half = _GUTTER / 2
            for end, (before, after) in zip(ends, pairwise(levels), strict=False):
                path += f"H{end:.1f}c{half} 0 {half} {after - before:.1f} {_GUTTER} {after - before:.1f}"
            x, y = (ends[0], levels[0]) if way < 0 else (ends[-2] + _GUTTER, levels[-1])
        color = self._colors[link.parent]
        return tag(
            "g",
            tag("title", f"{link.child}.{link.name} \N{RIGHTWARDS ARROW} {link.parent}"),
            tag(
                "path",
                d=path,
                fill="none",
                stroke=color,
                stroke_dasharray="5 3" if link in box.inferred else None,
            ),
            tag("path", d=f"M{x:.1f} {y:.1f}l{-8 * way} -4.5v9z", fill=color),
            stroke_width=1.4,
            opacity=0.9,
            class_="link",
        )


def _lines(box: Box, most_left_out: int = _MOST_LEFT_OUT) -> list[_Line]:
    lines = [_Line("key", "+".join(box.key))] if box.key else []
    lines += [_Line("time", box.clock)] if box.clock else []
    lines += [_Line("out" if link.name in box.left_out else "link", link.name, link) for link in box.links]
    linked = {link.name for link in box.links}
    out = [column for column in box.left_out if column not in linked]
    shown = out if len(out) <= most_left_out + 1 else out[:most_left_out]
    lines += [_Line("out", column) for column in shown]
    hidden = len(out) - len(shown)
    if hidden:
        lines.append(_Line("", f"and {hidden} more"))
    return lines


def _rows(box: Box) -> Iterator[Markup]:
    for i, line in enumerate(_lines(box)):
        y = _HEAD + _LINE * (i + 1) - 1
        struck = "line-through" if line.role == "out" else None
        yield tag("text", line.role, x=_PAD, y=y, font_size=11, opacity=0.75)
        yield _words(line.caption, x=_PAD + _ROLE_WIDTH, y=y, text_decoration=struck)


def _height(box: Box) -> float:
    lines = len(_lines(box))
    return _HEAD + _LINE * lines + _PAD if lines else _HEAD


def _words(words: str, **attributes: object) -> Markup:
    fitted = _fitted(words)
    return tag("text", fitted, tag("title", words) if fitted != words else "", **attributes)


def _fitted(words: str) -> str:
    """Long names often differ only at their ends, so they lose their middle."""
    half = _MOST_LETTERS // 2
    return (
        words if len(words) <= _MOST_LETTERS else f"{words[: half - 1]}\N{HORIZONTAL ELLIPSIS}{words[-half:]}"
    )


def _span(words: str) -> float:
    """An estimate in pixels, since only the browser knows the font."""
    broad = sum(map(_is_broad, words))
    double = sum(east_asian_width(letter) in "WFA" for letter in words)
    return _LETTER * (len(words) + 0.4 * broad + double)


def _is_broad(letter: str) -> bool:
    is_symbol = not (letter.isalnum() or letter in "_ ,.")
    return letter.isupper() or letter in "mw" or is_symbol
