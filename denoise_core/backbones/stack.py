"""The three-layer network behind every built-in backbone.

    z0 -> layer -> z1 -> BN, ReLU, dropout -> layer -> z2 -> BN, ReLU, dropout -> layer -> z3

A layer is a sum of terms T_k(h) W_k plus a bias, where each T_k is a linear map over the graph.
N = nodes, I and O = a layer's input and output widths, K = terms, C = classes.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, cross_entropy

from denoise_core.backbones.base import Backbone
from denoise_core.graph import Graph
from denoise_core.parts import CURVE_POINTS, Progress
from denoise_core.recipe import Recipe
from denoise_core.seeding import generator_for, uniform
from denoise_core.sparse import Csr
from denoise_core.topology import VAL, Topology

DEPTH = 3


class Layer(nn.Module):
    def initialise(self, terms: int, inputs: int, outputs: int, generator: torch.Generator) -> None:
        self.weight_KIO = nn.Parameter(
            (2 * uniform(terms, inputs, outputs, generator=generator) - 1) / inputs**0.5
        )
        self.bias_O = nn.Parameter(self.weight_KIO.new_zeros(outputs))


class Activation(nn.Module):
    """Batch norm and ReLU, then dropout while training."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale_O, self.shift_O = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.mean_O, self.variance_O = nn.Buffer(torch.zeros(width)), nn.Buffer(torch.ones(width))

    def forward(self, z_NO: Tensor, dropout: float = 0, generator: torch.Generator | None = None) -> Tensor:
        h_NO = batch_norm(
            z_NO, self.mean_O, self.variance_O, self.scale_O, self.shift_O, self.training
        ).relu_()
        if not (self.training and dropout):
            return h_NO
        # A random byte decides each entry, so one draw serves eight: drawing is most of dropout's cost.
        words = torch.empty(h_NO.numel() // 8 + 1, dtype=torch.int64, device=h_NO.device)
        bytes_NO = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[: h_NO.numel()]
        dropped = round(256 * dropout)
        return h_NO * bytes_NO.view_as(h_NO).float().ge_(dropped).mul_(256 / (256 - dropped))


class Stack(Backbone):
    """Subclasses give `operators`, or `convolve` when their terms share work."""

    Config = Recipe
    config: Recipe
    row_wise = False
    """True when, past z0, a node's output depends on its own row alone."""

    def __init__(self, config: Recipe | None = None) -> None:
        super().__init__(config)
        self.layers = nn.ModuleList(Layer() for _ in range(DEPTH))
        self.activations = nn.ModuleList(Activation(self.config.width) for _ in range(DEPTH - 1))

    def operators(self, topology: Topology) -> list[Csr | None]:
        """The maps T_k, with None for the identity."""
        raise NotImplementedError

    def terms(self, h_NI: Tensor, topology: Topology) -> list[Tensor]:
        return [h_NI if operator is None else operator @ h_NI for operator in self.operators(topology)]

    def convolve(self, h_NI: Tensor, topology: Topology, weight_KIO: Tensor, bias_O: Tensor) -> Tensor:
        """Σ_k T_k(h) W_k + b, propagating on the narrower side of W."""
        if weight_KIO.shape[1] <= weight_KIO.shape[2]:
            return mix(self.terms(h_NI, topology), weight_KIO, bias_O)
        z_NO = bias_O
        for operator, weight_IO in zip(self.operators(topology), weight_KIO, strict=True):
            z_NO = z_NO + (h_NI @ weight_IO if operator is None else operator @ (h_NI @ weight_IO))
        return z_NO

    def inputs(self, x_NF: Tensor, topology: Topology) -> Tensor:
        """z0."""
        return x_NF

    def layer_names(self) -> list[str]:
        return [f"z{layer}" for layer in range(DEPTH + 1)]

    def reads_edges(self, layer: int) -> bool:
        return layer != 0 and not self.row_wise

    def tap(self, x_NF: Tensor, topology: Topology, layer: int) -> Tensor:
        return self._run(self.inputs(x_NF, topology), topology, 0, layer)

    def resume(
        self, z_NZ: Tensor, x_NF: Tensor, topology: Topology, layer: int, rows: Tensor | slice
    ) -> Tensor:
        if self.row_wise:
            return self._run(z_NZ[rows], topology, layer, DEPTH)
        return self._run(z_NZ, topology, layer, DEPTH)[rows]

    def _run(
        self,
        z_NZ: Tensor,
        topology: Topology,
        start: int,
        stop: int,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        for index in range(start, stop):
            h_NI = self.activations[index - 1](z_NZ, self.config.dropout, generator) if index else z_NZ
            z_NZ = self.convolve(h_NI, topology, *self._weights(index))
        return z_NZ

    def _weights(self, index: int) -> tuple[Tensor, Tensor]:
        layer = self.layers[index]
        return layer.weight_KIO, layer.bias_O  # type: ignore[return-value]

    def fit(self, graph: Graph, seed: int, progress: Progress | None = None) -> None:
        """Full-batch Adam on the clean graph, keeping the weights of the best validation epoch."""
        topology, recipe = graph.topology, self.config
        generator = generator_for(seed, "backbone", graph.device)
        z0_NI = self.inputs(graph.x_NF, topology)
        terms = self.terms(z0_NI, topology)
        train, val = graph.train_N.nonzero().flatten(), graph.scored(VAL).nonzero().flatten()
        widths = [z0_NI.shape[1], *[recipe.width] * (DEPTH - 1), int(graph.y_N[train].max()) + 1]
        for layer, (inputs, outputs) in zip(self.layers, pairwise(widths), strict=True):
            layer.initialise(len(terms), inputs, outputs, generator)  # type: ignore[operator]
        self.to(graph.device)

        def logits(rows: Tensor) -> Tensor:
            if self.row_wise:
                return self._run(z0_NI[rows], topology, 0, DEPTH, generator)
            if widths[0] > widths[1]:
                return self._run(z0_NI, topology, 0, DEPTH, generator)[rows]
            # The input never changes, so it is propagated once for all epochs.
            return self._run(mix(terms, *self._weights(0)), topology, 1, DEPTH, generator)[rows]

        optimiser = torch.optim.Adam(self.parameters(), lr=recipe.lr, fused=True)
        best_accuracy, best_state = -1.0, {}
        for epoch in range(1, recipe.epochs + 1):
            self.train()
            optimiser.zero_grad()
            with torch.enable_grad():
                loss = cross_entropy(logits(train), graph.y_N[train])
                loss.backward()
            optimiser.step()
            self.eval()
            with torch.no_grad():
                accuracy = float((logits(val).argmax(1) == graph.y_N[val]).float().mean())
            if accuracy > best_accuracy:
                best_accuracy, best_state = accuracy, {k: v.clone() for k, v in self.state_dict().items()}
            if progress and epoch % -(-recipe.epochs // CURVE_POINTS) == 0:
                progress(epoch, {"loss": loss.item(), "val_accuracy": accuracy})
        self.load_state_dict(best_state)


def mix(terms: list[Tensor], weight_KIO: Tensor, bias_O: Tensor) -> Tensor:
    """Σ_k terms[k] W_k + b."""
    z_NO = torch.addmm(bias_O, terms[0], weight_KIO[0])
    for term_NI, weight_IO in zip(terms[1:], weight_KIO[1:], strict=True):
        z_NO.addmm_(term_NI, weight_IO)
    return z_NO
