"""Node data sets of the Open Graph Benchmark (Hu et al. 2020), with their own splits.

OGB's data set classes prompt, delete folders and unpickle a cache that current torch refuses, so this uses
its catalogue and its raw reader directly. Nothing is written into a folder that exists.
"""

import contextlib
import io
import sys
from importlib.resources import files
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from denoise_core.datasets.download import download, ensure_folder
from denoise_core.errors import InputError
from denoise_core.graph import Graph

_RAW = ("edge", "node-feat", "node-label", "num-node-list", "num-edge-list")


def load_ogb(name: str, data_dir: Path) -> Graph:
    # Where it can import this package, ogb asks PyPI for its latest version, in a thread with no time-out.
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    import pandas as pd
    from ogb.io.read_graph_raw import read_csv_graph_raw

    entry = pd.read_csv(str(files("ogb") / "nodeproppred" / "master.csv"), index_col=0)[name]
    folder = data_dir / name.replace("-", "_")
    splits = [f"split/{entry['split']}/{split}.csv.gz" for split in ("train", "valid", "test")]

    def fetch(scratch: Path) -> Path:
        download(entry["url"], scratch / "archive.zip")
        with ZipFile(scratch / "archive.zip") as archive:
            archive.extractall(scratch)
        return scratch / entry["download_name"]

    def column(file: str) -> np.ndarray:
        return pd.read_csv(folder / file, header=None)[0].to_numpy(copy=True)

    by_hand = f"To fetch it by hand, unzip {entry['url']} and rename its folder to {folder}."
    ensure_folder(folder, [f"raw/{part}.csv.gz" for part in _RAW] + splits, fetch, by_hand)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            (raw,) = read_csv_graph_raw(str(folder / "raw"))
        masks = (np.isin(np.arange(raw["num_nodes"]), column(split)) for split in splits)
        return Graph.from_arrays(raw["node_feat"], raw["edge_index"], column("raw/node-label.csv.gz"), *masks)
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{folder} can't be read ({error}). Remove it to download afresh.") from error
