"""One module an engine. Each is imported, with its driver, only when a source needs it."""
