"""Read tables, and save or use a GCN with an RBM at its input.

python -m benchmarks.plain.deploy export FITTED.pt GRAPH.npz OUT.pt
python -m benchmarks.plain.deploy predict MODEL.pt NODES.csv EDGES.csv OUT.csv
"""

import sys
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import Data

from benchmarks.plain.models import Net
from benchmarks.plain.sweep import Grid, load


def read_tables(nodes_file: str | Path, edges_file: str | Path) -> Data:
    nodes, edges = (
        pd.read_parquet(file) if str(file).endswith(".parquet") else pd.read_csv(file, engine="pyarrow")
        for file in (nodes_file, edges_file)
    )
    ids, split, labels = pd.Index(nodes.pop("id")), nodes.pop("split"), nodes.pop("topic")
    return Data(
        x=torch.tensor(nodes.to_numpy("float32")).contiguous(),
        edge_index=torch.stack([torch.tensor(ids.get_indexer(edges[end])) for end in ("source", "target")]),
        y=torch.tensor(pd.factorize(labels, sort=True)[0]),
        ids=ids,
        **{f"{name}_mask": torch.tensor((split == name).to_numpy()) for name in ("train", "val", "test")},
    )


@torch.no_grad()
def classify(net: Net, denoiser: Callable, data: Data) -> Tensor:
    noisy = data.val_mask | data.test_mask
    x = data.x.index_put((noisy,), denoiser(data.x, noisy, data.edge_index))
    return net(x, net.prepare(data.edge_index, data.num_nodes))


def export(fitted: str, graph: str, out: str) -> None:
    """Check the model on a clean and a damaged cell, and save it."""
    net, denoiser = torch.load(fitted, "cpu", weights_only=False)
    print(Grid(load(graph), 0).score(net, [("blank", 0, "blank", 0), ("blank", 50, "blank", 0)], denoiser))
    torch.save((net, denoiser), out)


def predict(model: str, nodes: str, edges: str, out: str) -> None:
    data = read_tables(nodes, edges)
    confidence, classes = classify(*torch.load(model, "cpu", weights_only=False), data).softmax(1).max(1)
    pd.DataFrame({"node": data.ids, "prediction": classes, "confidence": confidence}).to_csv(out, index=False)


if __name__ == "__main__":
    {"export": export, "predict": predict}[sys.argv[1]](*sys.argv[2:])
