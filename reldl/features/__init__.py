"""From rows to a model's inputs."""
