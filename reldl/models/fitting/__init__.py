"""Training the members of a model on a task's labels."""
