"""A MkDocs hook that lets a page link to a file outside docs/, such as a ready task or a notebook.

Such a link works as it is in a clone. For the site, the file is copied in, and the link is pointed at the copy.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
LINK = re.compile(r"(?<=\]\()\.\./[^)#]+(?=\))")


def project_path(page: File, link: str) -> str | None:
    """The path from the project's root, if the link leads out of docs/."""
    path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(page.src_uri), link))
    return None if path.startswith("docs/") else path


def on_files(files, config):
    linked = set()
    for page in files.documentation_pages():
        linked.update(project_path(page, link) for link in LINK.findall(page.content_string))
    for path in sorted(linked - {None}):
        # MkDocs itself reports a link to a file that is missing.
        if (ROOT / path).is_file():
            files.append(File.generated(config, f"project/{path}", abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, page, config, files):
    def to_copy(link: re.Match) -> str:
        path = project_path(page.file, link[0])
        if path is None:
            return link[0]
        return posixpath.relpath(f"project/{path}", posixpath.dirname(page.file.src_uri) or ".")

    return LINK.sub(to_copy, markdown)
