"""Timings against a plain PyTorch and PyG script. See docs/speed.md."""
