"""The copy of a source's rows that lives on disk."""
