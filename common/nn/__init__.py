"""Layers and kernels. They see arrays and plain arguments only."""
