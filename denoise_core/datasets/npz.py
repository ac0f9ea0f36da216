"""A graph saved with `numpy.savez`."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from denoise_core.errors import InputError
from denoise_core.graph import Graph

ARRAYS = ("x", "edge_index", "y", "train_mask", "val_mask", "test_mask")


def load_npz(path: Path) -> Graph:
    try:
        with np.lib.npyio.NpzFile(path) as file:
            names = {name.lower(): name for name in file}
            if missing := [name for name in ARRAYS if name not in names]:
                raise InputError(f"It lacks {', '.join(missing)}; it holds {', '.join(file) or 'nothing'}.")
            arrays = {name: file[names[name]] for name in ARRAYS}
        for name, array in arrays.items():
            if array.dtype.kind not in "biuf":
                raise InputError(f"{name} must hold numbers; its type is {array.dtype}.")
        return Graph.from_arrays(
            **{k: v.astype(np.int64) if v.dtype.kind in "iu" else v for k, v in arrays.items()}
        )
    except (OSError, BadZipFile, ValueError) as error:
        raise InputError(f"{path} can't be read as a graph. {error}") from error
