"""Print pip constraints that hold each dependency at the lowest version that pyproject.toml allows."""

import re
import sys
import tomllib
from pathlib import Path

_WITH_A_FLOOR = re.compile(r"(?P<name>[\w.-]+)(\[.*\])?>=(?P<floor>[\d.]+)")


def lowest_versions(pyproject: Path) -> list[str]:
    """One constraint for each requirement of the library and of the extras that its users install."""
    project = tomllib.loads(pyproject.read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra, listed in project["optional-dependencies"].items():
        if extra != "dev":
            requirements += listed
    constraints = []
    for requirement in requirements:
        match = _WITH_A_FLOOR.match(requirement)
        if match is None:
            sys.exit(f"{requirement!r} has no lowest version. Give it one with >= in {pyproject}.")
        constraints.append(f"{match['name']}=={match['floor']}")
    return constraints


if __name__ == "__main__":
    print(*lowest_versions(Path(__file__).parents[1] / "pyproject.toml"), sep="\n")
