"""Tables kept as Parquet or CSV files."""
