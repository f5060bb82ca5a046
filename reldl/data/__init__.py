"""From a source to typed, timed tables. The connectors that read a source are the package `reldl_connectors`."""
