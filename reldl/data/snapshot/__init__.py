"""The local columnar copy of a database."""
