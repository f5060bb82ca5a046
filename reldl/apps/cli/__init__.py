"""The `reldl` command."""

from reldl.apps.cli.running import main

__all__ = ["main"]
