"""The engine on a GPU: a Triton kernel, fed by PyTorch."""
