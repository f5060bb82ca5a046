"""Schemas as YAML files."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reldl.utils.errors import Error
from reldl.utils.files import as_path, saving

if TYPE_CHECKING:
    from yaml import Node

_ALWAYS_SAVED = {
    "primary_key",
    "foreign_keys",
    "time",
    "time_from",
    "delay",
    "ignore",
    "keep",
    "known_at",
    "types",
}
_LONGEST_FILE = 2**26


def save_yaml(tables: dict[str, Any], path: str | PathLike[str]) -> None:
    import yaml

    with saving(path, "the schema", _is_saved_schema) as draft:
        draft.write_bytes(yaml.safe_dump(tables, sort_keys=False, allow_unicode=True, encoding="utf-8"))


def _is_saved_schema(path: Path) -> bool:
    """A saved schema gives every option of every table, which overrides that were written by hand do not."""
    if path.stat().st_size > _LONGEST_FILE:
        return False
    try:
        tables = load_yaml(path)
    except Error:
        return False
    if not isinstance(tables, dict) or not tables:
        return False
    return all(isinstance(entry, dict) and entry.keys() >= _ALWAYS_SAVED for entry in tables.values())


def load_yaml(path: str | PathLike[str]) -> object:
    import yaml

    try:
        with as_path(path, "a schema file").open("rb") as file:
            if (document := yaml.compose(file, yaml.SafeLoader)) is None:
                raise Error(f"The schema file {path} is empty. Fill it in, or leave schema= out.")
            return _plain(document, path)
    except OSError as error:
        raise Error(f"Cannot read the schema file {path}: {error.strerror}. Check the path.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise Error(f"The schema file {path} is not valid YAML in UTF-8. Correct it: {error}") from None


def _plain(node: "Node", path: str | PathLike[str]) -> object:
    """Every scalar but null stays text, since columns can be called `no`, `on` or `2024`."""
    if node.tag.endswith(":null"):
        return None
    if isinstance(node.value, str):
        return node.value
    if node.tag.endswith(":seq"):
        return [_plain(item, path) for item in node.value]
    mapping = {}
    for key, value in node.value:
        if (name := str(key.value)) in mapping:
            raise Error(
                f"{name!r} is given twice in {path}, at line {key.start_mark.line + 1}. Merge the two."
            )
        mapping[name] = _plain(value, path)
    return mapping
