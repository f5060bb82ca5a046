"""Tables kept as files: Parquet, CSV, JSON lines and workbooks."""
