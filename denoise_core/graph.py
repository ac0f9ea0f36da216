"""A node-classification data set. N = nodes, F = features."""

import hashlib
from dataclasses import dataclass, replace

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from denoise_core.errors import InputError
from denoise_core.topology import TEST, VAL, Topology

UNLABELLED = -1


@dataclass(frozen=True, eq=False)
class Graph:
    """Features, links, labels and the training split. The other two splits are the topology's tiers."""

    x_NF: Tensor
    topology: Topology
    y_N: Tensor
    train_N: Tensor

    @classmethod
    def from_arrays(
        cls,
        x: ArrayLike | Tensor,
        edge_index: ArrayLike | Tensor,
        y: ArrayLike | Tensor,
        train_mask: ArrayLike | Tensor,
        val_mask: ArrayLike | Tensor,
        test_mask: ArrayLike | Tensor,
    ) -> "Graph":
        """Check and convert arrays in PyG's layout. A negative or NaN label marks an unlabelled node."""
        x_NF = _features(torch.as_tensor(x))
        nodes = len(x_NF)
        y_N = _labels(_per_node("y", torch.as_tensor(y), nodes))
        given = {"train_mask": train_mask, "val_mask": val_mask, "test_mask": test_mask}
        train_N, val_N, test_N = (_split(name, torch.as_tensor(mask), y_N) for name, mask in given.items())
        shared = (train_N.int() + val_N.int() + test_N.int() > 1).nonzero()
        if len(shared):
            raise InputError(
                f"The splits overlap: {len(shared)} nodes, such as {int(shared[0])}, are in two."
            )
        tier_N = (VAL * val_N + TEST * test_N).to(torch.uint8)
        topology = Topology.from_edges(_edges(torch.as_tensor(edge_index), nodes), tier_N)
        return cls(x_NF, topology, y_N, train_N & (y_N != UNLABELLED))

    @property
    def device(self) -> torch.device:
        return self.x_NF.device

    @property
    def classes(self) -> int:
        return int(self.y_N.max()) + 1

    def scored(self, tier: int) -> Tensor:
        """The mask of labelled nodes in the VAL or TEST split."""
        return (self.topology.tier_N == tier) & (self.y_N != UNLABELLED)

    def training_labels(self) -> Tensor:
        """Labels with all but the training split's hidden."""
        return self.y_N.where(self.train_N, UNLABELLED)

    def to(self, device: torch.device | str) -> "Graph":
        return replace(
            self,
            x_NF=self.x_NF.to(device),
            topology=self.topology.to(device),
            y_N=self.y_N.to(device),
            train_N=self.train_N.to(device),
        )

    def counts(self) -> dict[str, int]:
        return {
            "nodes": len(self.x_NF),
            "edges": self.topology.edges_2E.shape[1],
            "features": self.x_NF.shape[1],
            "classes": self.classes,
            "train": int(self.train_N.sum()),
            "val": int(self.scored(VAL).sum()),
            "test": int(self.scored(TEST).sum()),
        }

    def fingerprint(self) -> str:
        """A hash of the contents, whatever the file's name or the order of its edges."""
        digest = hashlib.sha256()
        for tensor in (self.x_NF, self.topology.edges_2E, self.topology.tier_N, self.y_N, self.train_N):
            digest.update(str(tuple(tensor.shape)).encode())
            digest.update(tensor.cpu().contiguous().numpy())
        return digest.hexdigest()


def _features(x: Tensor) -> Tensor:
    if x.ndim != 2 or 0 in x.shape:
        raise InputError(
            f"x must have a row per node and at least one feature; its shape is {tuple(x.shape)}."
        )
    x_NF = x.detach().to_dense().float().contiguous()
    bad = (~x_NF.isfinite()).nonzero()
    if len(bad):
        row, column = bad[0].tolist()
        raise InputError(f"x holds {float(x_NF[row, column])} at row {row}, column {column}.")
    return x_NF


def _per_node(name: str, values: Tensor, nodes: int) -> Tensor:
    if values.shape not in ((nodes,), (nodes, 1)):
        raise InputError(
            f"{name} must have one entry per node ({nodes}); its shape is {tuple(values.shape)}."
        )
    return values.flatten()


def _labels(y: Tensor) -> Tensor:
    y_N = y.double().nan_to_num(UNLABELLED).clamp(min=UNLABELLED)
    if (y_N != y_N.round()).any() or y_N.max() >= len(y_N):
        raise InputError("y must hold class numbers 0, 1, 2, ...")
    return y_N.long()


def _split(name: str, mask: Tensor, y_N: Tensor) -> Tensor:
    mask_N = _per_node(name, mask, len(y_N))
    if ((mask_N != 0) & (mask_N != 1)).any():
        raise InputError(f"{name} must hold true or false for each node, not node numbers.")
    if not (y_N[mask_N.bool()] != UNLABELLED).any():
        raise InputError(f"{name} selects no labelled node.")
    return mask_N.bool()


def _edges(edges: Tensor, nodes: int) -> Tensor:
    if edges.ndim != 2 or len(edges) != 2:
        raise InputError(f"edge_index must have two rows; its shape is {tuple(edges.shape)}.")
    edges_2E = edges.long()
    unknown = edges[(edges_2E < 0) | (edges_2E >= nodes) | (edges_2E.double() != edges.double())]
    if len(unknown):
        raise InputError(f"edge_index names node {unknown[0].item()}, but the nodes are 0 to {nodes - 1}.")
    return edges_2E
