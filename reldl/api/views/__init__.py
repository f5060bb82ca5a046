"""Views for notebooks and terminals, and the report. They take plain data, and need no scripts and no network."""
