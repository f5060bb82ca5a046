"""Rows and columns of values."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from reldl.utils.views.markup import tag
from reldl.utils.views.wording import written

_BAR_PIXELS, _BAR_CHARACTERS = 140, 20
_PROSE_CHARACTERS = 40


@dataclass(frozen=True)
class Grid:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    write: Callable[[object], str] = written
    stressed: Collection[int] = ()
    """The positions of rows to highlight."""
    bars: Sequence[float] = ()
    """A size for each row, to draw after it."""

    def html(self) -> Markup:
        cells, styles = self._cells(), self._styles()
        head = tag("tr", *(tag("th", x, class_=style) for x, style in zip(cells[0], styles, strict=True)))
        bars = [
            tag("td", tag("span", class_="bar", style=f"width:{x}px")) for x in self._lengths(_BAR_PIXELS)
        ]
        body = (
            tag(
                "tr",
                *(tag("td", x, class_=style) for x, style in zip(row, styles, strict=True)),
                *bars[i : i + 1],
                class_="stressed" if i in self.stressed else None,
            )
            for i, row in enumerate(cells[1:])
        )
        table = tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")
        return tag("figure", tag("figcaption", self.title) if self.title else "", table)

    def text(self) -> str:
        columns = [
            [(x.rjust if style == "number" else x.ljust)(max(map(len, column))) for x in column]
            for column, style in zip(zip(*self._cells(), strict=True), self._styles(), strict=True)
        ]
        if self.bars:
            columns.append(["", *("#" * x for x in self._lengths(_BAR_CHARACTERS))])
        lines = ["  " + "  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join([self.title, *lines] if self.title else lines)

    def _cells(self) -> list[list[str]]:
        return [list(self.header), *([self.write(x) for x in row] for row in self.rows)]

    def _styles(self) -> list[str | None]:
        def style(values: list[object]) -> str | None:
            if any(isinstance(x, int | float) and not isinstance(x, bool) for x in values):
                return "number"
            return "prose" if any(len(self.write(x)) > _PROSE_CHARACTERS for x in values) else None

        return [style([row[i] for row in self.rows]) for i in range(len(self.header))]

    def _lengths(self, longest: int) -> list[int]:
        largest = max(self.bars, default=0)
        return [round(longest * x / largest) if x > 0 else 0 for x in self.bars]
