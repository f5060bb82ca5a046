"""Read the manual's pages, and run their Python blocks.

`python -m tests.manual.pages PAGE...` runs pages and writes what each block prints into the text block under it.
"""

import io
import re
import shutil
import sys
import tempfile
import warnings
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
SHOP_PAGE = DOCS / "guide" / "index.md"
"""Its block makes the names that the other pages use."""
PAGES = [ROOT / "README.md", ROOT / "connectors" / "README.md", *sorted(DOCS.rglob("*.md"))]

_BLOCK = re.compile(
    r"^<!-- set-up\n(?P<hidden>.*?)^-->$"
    r"|^(?:<!-- needs (?P<needs>a server|a GPU|Ray) -->\n)?```python\n(?P<code>.*?)^```$"
    r"(?:\n\n```text\n(?P<output>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    code: str
    line: int
    needs: str | None
    """What the block needs that the tests do not give it. Such a block is compiled, but not run."""
    output: slice | None
    """Where the page shows what the block prints."""


def blocks(page: Path) -> list[Block]:
    text = page.read_text("utf-8")
    found = []
    for match in _BLOCK.finditer(text):
        group = "code" if match["hidden"] is None else "hidden"
        output = None if match["output"] is None else slice(*match.span("output"))
        found.append(Block(match[group], text.count("\n", 0, match.start(group)), match["needs"], output))
    return found


def uses_the_shop(page: Path) -> bool:
    return page.parent.name in ("guide", "how-to", "reference", "contributing") and page != SHOP_PAGE


def run(page: Path, names: dict) -> dict[int, str]:
    """Run a page's blocks in order, in the working folder. Returns what each printed, by its line."""
    printed = {}
    for block in blocks(page):
        # The padding makes a traceback name the page's own line.
        code = compile("\n" * block.line + block.code, str(page), "exec")
        if block.needs is None:
            with redirect_stdout(io.StringIO()) as output:
                exec(code, names)
            printed[block.line] = output.getvalue()
    return printed


class Shop:
    """The guide's shop and its model, made once. Each page gets its own copy of the file."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.names = {}
        with chdir(folder):
            run(SHOP_PAGE, self.names)

    def copy_here(self) -> dict:
        shutil.copy(self.folder / "shop.db", "shop.db")
        return self.names | {"url": "sqlite:///shop.db"}


def show_outputs(page: Path, shop: Shop) -> None:
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings():
        printed = run(page, shop.copy_here() if uses_the_shop(page) else {})
    for block in reversed(blocks(page)):
        if block.output is not None:
            lines = [line.rstrip() + "\n" for line in printed[block.line].rstrip().splitlines()]
            text = text[: block.output.start] + "".join(lines) + text[block.output.stop :]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as shop_folder:
        shared = Shop(Path(shop_folder))
        for name in sys.argv[1:]:
            show_outputs(Path(name).resolve(), shared)
