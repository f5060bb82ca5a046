"""Row encoders on pytorch-frame, layers on PyG, and the network that joins them."""
