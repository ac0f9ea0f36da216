"""Estimates of the memory that work on a graph needs."""

import os
import resource
from collections.abc import Sequence
from pathlib import Path

from denoise_core.damage import Cell
from denoise_core.errors import InputError
from denoise_core.graph import Graph
from denoise_core.recipe import Recipe

MAX_SIZE = 10**9
"""Nodes and edges together. Sparse matrices number their entries with 32 bits."""
_FLOAT = 4
_RUNTIME = 2**30
"""Torch itself and, on a GPU, the CUDA context and the RBM's blocks of rows."""
_DAMAGE_KEPT = 2**31
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def graph_bytes(nodes: int, edges: int, features: int, width: int = 0) -> int:
    """The peak while a graph is loaded and, with a `width`, while a backbone that wide trains on it."""
    return _RUNTIME + nodes * (3 * features + 10 * width) * _FLOAT + 100 * edges


def machine_bytes() -> int:
    """The machine's memory, or the container's or process's limit if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min(limit for limit in limits + [int(text) for text in texts if text.isdigit()] if limit > 0)


def require_memory(what: str, needed: int) -> None:
    if needed > (available := machine_bytes()):
        raise InputError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, and this machine has "
            f"{available / 1e9:,.1f} GB."
        )


def require_room(nodes: int, edges: int, features: int, width: int = 0) -> None:
    """Refuse a graph that can't fit, before it is loaded."""
    work = f"Training at width {width} on" if width else "Loading"
    require_memory(
        f"{work} a graph of {nodes:,} nodes, {edges:,} edges and {features:,} features",
        graph_bytes(nodes, edges, features, width),
    )
    if nodes + edges > MAX_SIZE:
        raise InputError(f"The graph has {nodes + edges:,} nodes and edges, and the limit is {MAX_SIZE:,}.")


def seeds_kept(graph: Graph, cells: Sequence[Cell], seeds: int) -> int:
    """For how many seeds a worker keeps the damaged graphs. Trials go through all in turn, so it is all or one."""
    return seeds if seeds * _damage_bytes(graph, cells) <= _DAMAGE_KEPT else 1


def trial_bytes(graph: Graph, recipe: Recipe, cells: Sequence[Cell], seeds: int, hidden: int) -> int:
    """A generous bound on a worker's peak while it fits and scores denoisers with up to `hidden` units."""
    nodes, features = graph.x_NF.shape
    width = max(features + recipe.embedding.width, recipe.width, graph.classes)
    working = (16 * nodes * width + 6 * width * hidden + 8 * width**2) * _FLOAT
    return _RUNTIME + seeds_kept(graph, cells, seeds) * _damage_bytes(graph, cells) + working


def _damage_bytes(graph: Graph, cells: Sequence[Cell]) -> int:
    topology, features = graph.topology, graph.x_NF.shape[1]
    draws = 2 * len({cell.x_kind for cell in cells}) * len(topology.noisy_M) * features * _FLOAT
    # A cached topology holds its links as int64 pairs, and three operators over both directions.
    each = 56 * topology.edges_2E.shape[1] + 32 * topology.nodes
    return draws + each * len({cell.edge_key for cell in cells})
