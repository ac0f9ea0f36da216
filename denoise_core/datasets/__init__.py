"""Graphs by name or from a file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from denoise_core.datasets.digits import load_digits
from denoise_core.datasets.npz import load_npz
from denoise_core.datasets.ogb import load_ogb
from denoise_core.datasets.planetoid import load_planetoid
from denoise_core.errors import InputError, did_you_mean
from denoise_core.graph import Graph

DATASETS: dict[str, Callable[[Path], Graph]] = {
    "ogbn-arxiv": partial(load_ogb, "ogbn-arxiv"),
    "cora": partial(load_planetoid, "Cora"),
    "citeseer": partial(load_planetoid, "CiteSeer"),
    "digits": load_digits,
}


def check_source(source: str | Path) -> None:
    """Refuse an unknown name or a missing file, without loading anything."""
    if str(source).lower() in DATASETS:
        return
    if Path(source).suffix.lower() != ".npz":
        raise InputError(
            f"Unknown data set '{source}'. Allowed: {', '.join(DATASETS)}, or the path of an .npz file."
            + did_you_mean(str(source), DATASETS)
        )
    if not Path(source).is_file():
        raise InputError(f"There is no file {source}.")


def load_graph(source: str | Path, data_dir: str | Path | None = None) -> Graph:
    """A named data set, downloaded into `data_dir` (default: the user's cache) if absent, or an .npz file."""
    check_source(source)
    if load := DATASETS.get(str(source).lower()):
        return load(Path(data_dir) if data_dir else user_cache_path("graph-denoise"))
    return load_npz(Path(source))
