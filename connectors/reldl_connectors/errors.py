class ConnectorError(Exception):
    """A source could not be opened, read or written. The message holds no password."""
