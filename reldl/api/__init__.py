"""What users hold and call, with its files and its views."""
