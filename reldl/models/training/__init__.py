"""What trains one network or one set of trees: objectives, batches, loops, budgets and checkpoints."""
