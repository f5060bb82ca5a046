"""Whether the data that a model scores is still like the data that it learnt from."""
