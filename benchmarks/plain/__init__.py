"""The baseline: what a careful user would write with stock PyTorch and PyG.

Graphs are CSR and normalised once, noise is vectorised and kept, denoisers touch noisy rows alone, and Adam is
fused. Only `borrowed` imports the project, for the methods that have no stock form.
"""
