"""The `reldl` command."""

from reldl.cli.running import main

__all__ = ["main"]
