"""`python -m reldl`."""

from reldl.cli import main

raise SystemExit(main())
