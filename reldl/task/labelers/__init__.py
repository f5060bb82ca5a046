"""The sources of labels. Each is a `Labeler`."""
