"""Rows and columns of values."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from reldl.utils.views.markup import tag
from reldl.utils.views.wording import aligned, written

_BAR_PIXELS = 140
_BAR_CHARACTERS = 20
_PROSE_CHARACTERS = 40


@dataclass(frozen=True)
class Grid:
    """A table in a view, which shows as HTML or as plain text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    write: Callable[[object], str] = written
    stressed: Collection[int] = ()
    """The positions of rows to highlight."""
    bars: Sequence[float] = ()
    """A size for each row, to draw after it."""

    def html(self) -> Markup:
        header, *rows = self._cells()
        styles = self._styles()
        bar_widths = self._bar_lengths(_BAR_PIXELS)
        body = []
        for position, row in enumerate(rows):
            cells = _styled("td", row, styles)
            if position < len(bar_widths):
                cells.append(tag("td", tag("span", class_="bar", style=f"width:{bar_widths[position]}px")))
            body.append(tag("tr", *cells, class_="stressed" if position in self.stressed else None))
        head = tag("thead", tag("tr", *_styled("th", header, styles)))
        table = tag("div", tag("table", head, tag("tbody", *body)), class_="scroll")
        caption = tag("figcaption", self.title) if self.title else ""
        return tag("figure", caption, table)

    def text(self) -> str:
        rows = self._cells()
        if self.bars:
            bars = ["#" * length for length in self._bar_lengths(_BAR_CHARACTERS)]
            for row, bar in zip(rows, ["", *bars], strict=True):
                row.append(bar)
        numeric = [position for position, style in enumerate(self._styles()) if style == "number"]
        lines = [f"  {line}" for line in aligned(rows, right=numeric)]
        if self.title:
            lines.insert(0, self.title)
        return "\n".join(lines)

    def _cells(self) -> list[list[str]]:
        """The header and then the rows, as text."""
        return [list(self.header), *(list(map(self.write, row)) for row in self.rows)]

    def _styles(self) -> list[str | None]:
        return [self._style_of(column) for column in range(len(self.header))]

    def _style_of(self, column: int) -> str | None:
        values = [row[column] for row in self.rows]
        if any(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
            return "number"
        if any(len(self.write(value)) > _PROSE_CHARACTERS for value in values):
            return "prose"
        return None

    def _bar_lengths(self, longest: int) -> list[int]:
        largest = max(self.bars, default=0)
        return [round(longest * size / largest) if size > 0 else 0 for size in self.bars]


def _styled(element: str, cells: Sequence[str], styles: Sequence[str | None]) -> list[Markup]:
    return [tag(element, cell, class_=style) for cell, style in zip(cells, styles, strict=True)]
