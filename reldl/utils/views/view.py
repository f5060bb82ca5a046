"""A view is a list of blocks, each of which has an HTML form and a plain-text one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from textwrap import indent
from typing import Protocol

from markupsafe import Markup

from reldl.utils.views.markup import tag
from reldl.utils.views.wording import printable

STYLE = Markup(re.sub(r"\s+", " ", files("reldl.utils.views").joinpath("view.css").read_text("utf-8")))


class ViewBlock(Protocol):
    """One part of a view, such as a note, a table or a chart."""

    def html(self) -> Markup: ...

    def text(self) -> str: ...


@dataclass(frozen=True, repr=False)
class View:
    """What `Database.show` returns. A notebook draws it, and `print` gives it as text.

    Examples:
        >>> view = db.show(task)
        >>> view.html().startswith("<section>")
        True
        >>> view.text().startswith(view.title)
        True
    """

    title: str
    blocks: Sequence[ViewBlock]

    def html(self) -> Markup:
        """The view for a web page.

        Returns:
            One HTML element, without its styles.
        """
        return tag("section", tag("h2", self.title), *(block.html() for block in self.blocks))

    def text(self) -> str:
        """The view for a terminal or a log.

        Returns:
            Plain text, with sparklines for charts.
        """
        return _paragraphs(self.title, self.blocks)

    def _repr_html_(self) -> str:
        # The last two classes stop MathJax from reading "$cutoff ... $until" as a formula.
        return str(tag("div", tag("style", STYLE), self.html(), class_="reldl tex2jax_ignore mathjax_ignore"))

    def __repr__(self) -> str:
        return printable(self.text())


@dataclass(frozen=True)
class Note:
    words: str
    stressed: bool = False

    def html(self) -> Markup:
        return tag("p", self.words, class_="stressed" if self.stressed else None)

    def text(self) -> str:
        return self.words


@dataclass(frozen=True)
class Code:
    source: str

    def html(self) -> Markup:
        return tag("pre", self.source)

    def text(self) -> str:
        return indent(self.source, "    ")


@dataclass(frozen=True)
class Facts:
    """Short values by name."""

    values: dict[str, str]

    def html(self) -> Markup:
        pairs = [tag("div", tag("dt", name), tag("dd", value)) for name, value in self.values.items()]
        return tag("dl", *pairs)

    def text(self) -> str:
        return "\n".join(f"{name}: {value}" for name, value in self.values.items())


@dataclass(frozen=True)
class Beside:
    """Blocks side by side, where there is room."""

    blocks: Sequence[ViewBlock]

    def html(self) -> Markup:
        return tag("div", *(block.html() for block in self.blocks), class_="beside")

    def text(self) -> str:
        return _paragraphs("", self.blocks)


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click. Plain text cannot fold, so leaves it out."""

    summary: str
    block: ViewBlock

    def html(self) -> Markup:
        return tag("details", tag("summary", self.summary), self.block.html())

    def text(self) -> str:
        return ""


def _paragraphs(title: str, blocks: Sequence[ViewBlock]) -> str:
    return "\n\n".join(filter(None, [title, *(block.text() for block in blocks)]))
