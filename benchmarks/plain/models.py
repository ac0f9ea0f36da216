"""OGB's three-layer networks, from stock layers."""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.data import Data
from torch_geometric.nn import ChebConv, GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

CONVOLUTIONS = {
    "gcn": lambda inputs, outputs: GCNConv(inputs, outputs, normalize=False),
    "sage": SAGEConv,
    "cheb": lambda inputs, outputs: ChebConv(inputs, outputs, K=3),
}
CARRY_ROUNDS = 10


def adjacency(name: str, edge_index: Tensor, nodes: int) -> Tensor | None:
    """The graph in the form that this backbone is fastest on."""
    if name == "mlp":
        return None
    edge_index, weight = to_undirected(edge_index, num_nodes=nodes), None
    if name == "cheb":  # It refuses CSR.
        return edge_index
    if name == "gcn":
        edge_index, weight = gcn_norm(edge_index, num_nodes=nodes)
    return to_torch_csr_tensor(edge_index, weight, nodes, is_coalesced=name != "gcn")


class Net(nn.Module):
    """A graph network or an MLP. With `vectors`, the MLP also reads an embedding, known at `anchors`."""

    def __init__(
        self,
        name: str,
        widths: list[int],
        rate: float = 0.5,
        vectors: Tensor | None = None,
        anchors: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.name, self.rate, self.vectors, self.anchors = name, rate, vectors, anchors
        self.layers = nn.ModuleList(CONVOLUTIONS.get(name, nn.Linear)(*pair) for pair in pairwise(widths))
        self.norms = nn.ModuleList(map(nn.BatchNorm1d, widths[1:-1]))

    def prepare(self, edge_index: Tensor, nodes: int) -> Tensor | None:
        """All that depends on the links alone: the adjacency matrix, or the embedding carried over it."""
        matrix = adjacency(self.name, edge_index, nodes)
        if self.vectors is None:
            return matrix
        carried, count = self.vectors, matrix.crow_indices().diff().clamp(min=1)[:, None]
        for _ in range(CARRY_ROUNDS):
            carried = self.vectors.where(self.anchors[:, None], matrix @ carried / count)
        return carried

    def inputs(self, x: Tensor, graph: Tensor | None) -> Tensor:
        return x if self.vectors is None else torch.cat([x, graph], dim=1)

    def forward(self, z: Tensor, graph: Tensor | None, start: int = 0, stop: int = 3) -> Tensor:
        for index in range(start, stop):
            if index:
                z = dropout(self.norms[index - 1](z).relu_(), self.rate, self.training)
            z = self.layers[index](z, graph) if self.name in CONVOLUTIONS else self.layers[index](z)
        return z


def train(name: str, data: Data, recipe: dict, seed: int) -> Net:
    """Full-batch Adam, keeping the best epoch on validation."""
    torch.manual_seed(seed)
    vectors = anchors = None
    if name not in (*CONVOLUTIONS, "mlp"):
        from benchmarks.plain.embeddings import embed

        vectors, anchors = embed(name, data, recipe["embedding"])
    inputs = data.num_features + (0 if vectors is None else vectors.shape[1])
    widths = [inputs, recipe["width"], recipe["width"], int(data.y[data.train_mask].max()) + 1]
    net = Net(name, widths, recipe["dropout"], vectors, anchors).to(data.x.device)
    graph = net.prepare(data.edge_index, data.num_nodes)
    x, val_mask = net.inputs(data.x, graph), data.val_mask & (data.y >= 0)

    def logits(mask: Tensor) -> Tensor:
        return net(x, graph)[mask] if name in CONVOLUTIONS else net(x[mask], None)

    optimiser = torch.optim.Adam(net.parameters(), lr=recipe["lr"], fused=True)
    best = -1.0
    for _ in range(recipe["epochs"]):
        net.train()
        optimiser.zero_grad()
        with torch.enable_grad():
            cross_entropy(logits(data.train_mask), data.y[data.train_mask]).backward()
        optimiser.step()
        net.eval()
        with torch.no_grad():
            accuracy = float((logits(val_mask).argmax(1) == data.y[val_mask]).float().mean())
        if accuracy > best:
            best, state = accuracy, deepcopy(net.state_dict())
    net.load_state_dict(state)
    return net.requires_grad_(False)
