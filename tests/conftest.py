import torch

pytest_plugins = ["tests.servers"]

# The tests' networks are small, and several test processes share the cores.
torch.set_num_threads(1)
