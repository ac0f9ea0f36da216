"""The interface of an edge repair. N = nodes, F = features."""

import torch
from torch import Tensor

from denoise_core.graph import Graph
from denoise_core.parts import Part
from denoise_core.seeding import generator_for
from denoise_core.topology import Topology


class Repair(Part):
    """Mends the links of a damaged graph before the backbone sees it. Subclasses write `learn` and `mend`.

    It depends on no backbone or denoiser, so one result serves them all. It is as blind as a denoiser,
    except that it learns from the training labels.
    """

    def learn(self, x_NF: Tensor, topology: Topology, y_N: Tensor, generator: torch.Generator) -> None:
        """Fit to a graph that holds the clean nodes alone. Only training nodes are labelled."""
        raise NotImplementedError

    def mend(self, x_NF: Tensor, topology: Topology, generator: torch.Generator) -> Topology:
        """The mended topology, or the given one when nothing needs mending."""
        raise NotImplementedError

    @torch.no_grad()
    def fit(self, graph: Graph, seed: int = 0) -> "Repair":
        clean_N = ~graph.topology.noisy_N
        generator = generator_for(seed, "repair", graph.device)
        self.learn(
            graph.x_NF[clean_N], graph.topology.among(clean_N), graph.training_labels()[clean_N], generator
        )
        return self.frozen()

    @torch.no_grad()
    def forward(self, x_NF: Tensor, topology: Topology, seed: int = 0) -> Topology:
        return self.mend(x_NF, topology, generator_for(seed, "mending", x_NF.device))
