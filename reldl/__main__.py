"""`python -m reldl`."""

from reldl.apps.cli import main

raise SystemExit(main())
