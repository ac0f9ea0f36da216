"""Estimates of the memory that work on a graph needs."""

from collections.abc import Sequence

from denoise_core.damage import Cell
from denoise_core.graph import Graph
from denoise_core.recipe import Recipe

_FLOAT = 4
_RUNTIME = 2**30
"""Torch itself and, on a GPU, the CUDA context and the RBM's blocks of rows."""


def trial_bytes(graph: Graph, recipe: Recipe, cells: Sequence[Cell], seeds: int, hidden: int) -> int:
    """A generous bound on a worker's peak while it fits and scores denoisers with up to `hidden` units."""
    counts = graph.counts()
    nodes, edges, features = counts["nodes"], counts["edges"], counts["features"]
    width = max(features + recipe.embedding.width, recipe.width, counts["classes"])
    draws = 2 * len({cell.x_kind for cell in cells}) * len(graph.topology.noisy_M) * features * _FLOAT
    # A cached topology holds its links as int64 pairs, and three operators over both directions.
    topologies = len({cell.edge_key for cell in cells}) * (56 * edges + 32 * nodes)
    working = (16 * nodes * width + 6 * width * hidden + 8 * width**2) * _FLOAT
    return _RUNTIME + seeds * (draws + topologies) + working
