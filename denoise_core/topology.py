"""Who links to whom, and which nodes may be damaged. N = nodes, E = links, M = noisy nodes."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from denoise_core.sparse import Csr

CLEAN, VAL, TEST = 0, 1, 2


@dataclass(frozen=True, eq=False)
class Topology:
    """All that a denoiser or an edge repair learns about a graph besides its rows: no labels, no noise.

    `edges_2E` holds each link once, source first, in a fixed order. `tier_N` is CLEAN, VAL or TEST, the
    order in which nodes arrived; all but CLEAN nodes are *noisy*. Operators treat links as undirected.
    """

    edges_2E: Tensor
    tier_N: Tensor

    @classmethod
    def from_edges(cls, edges_2E: Tensor, tier_N: Tensor) -> "Topology":
        """Drop repeats. A link stored in both directions is kept once, leaving its later node."""
        nodes = len(tier_N)
        source_E, target_E = edges_2E.long()
        rank_N = tier_N.long() * nodes + torch.arange(nodes, device=tier_N.device)
        link_E = torch.minimum(source_E, target_E) * nodes + torch.maximum(source_E, target_E)
        key_E, order_E = (2 * link_E + (rank_N[source_E] < rank_N[target_E])).sort()
        first_E = (key_E // 2).diff(prepend=key_E.new_tensor([-1])) > 0
        return cls(edges_2E[:, order_E[first_E]].long(), tier_N)

    def with_edges(self, edges_2E: Tensor) -> "Topology":
        return Topology.from_edges(edges_2E, self.tier_N)

    def to(self, device: torch.device | str) -> "Topology":
        return Topology(self.edges_2E.to(device), self.tier_N.to(device))

    def among(self, keep_N: Tensor) -> "Topology":
        """The subgraph of the nodes where the mask is true, numbered from 0."""
        inside_2E = self.edges_2E[:, keep_N[self.edges_2E].all(0)]
        return Topology((keep_N.cumsum(0) - 1)[inside_2E], self.tier_N[keep_N])

    def without_loops(self) -> "Topology":
        link_E = self.edges_2E[0] != self.edges_2E[1]
        return self if link_E.all() else Topology(self.edges_2E[:, link_E], self.tier_N)

    def __reduce__(self) -> tuple[type, tuple[Tensor, Tensor]]:
        return Topology, (self.edges_2E, self.tier_N)  # Cached operators don't travel.

    @property
    def nodes(self) -> int:
        return len(self.tier_N)

    @cached_property
    def noisy_N(self) -> Tensor:
        return self.tier_N != CLEAN

    @cached_property
    def noisy_M(self) -> Tensor:
        return self.noisy_N.nonzero().flatten()

    @property
    def exposed_E(self) -> Tensor:
        """The links that leave noisy nodes, which are those that noise may touch."""
        return self.noisy_N[self.edges_2E[0]]

    @cached_property
    def adjacency(self) -> Csr:
        """A, symmetric and binary, with the columns of each row in order."""
        return self._symmetric(self.edges_2E)

    @cached_property
    def degree_N(self) -> Tensor:
        return self.adjacency.starts.diff().float()

    @cached_property
    def mean(self) -> Csr:
        """D^-1 A. An isolated node's row is empty."""
        a = self.adjacency
        return Csr(a.starts, a.columns_E, self.degree_N.reciprocal()[a.rows()], a.width)

    @cached_property
    def normalised(self) -> Csr:
        """D^-1/2 (A + I) D^-1/2, with one loop on each node whether or not the graph had any."""
        loops_2N = torch.arange(self.nodes, device=self.tier_N.device).expand(2, -1)
        return self._symmetric(torch.cat([self.without_loops().edges_2E, loops_2N], dim=1)).normalised()

    def both_ways(self) -> Tensor:
        """PyG's `edge_index` of the undirected graph."""
        return torch.stack([self.adjacency.rows(), self.adjacency.columns_E.long()])

    def draw_earlier(self, source_E: Tensor, weight_N: Tensor, uniform_E: Tensor) -> Tensor:
        """For each source, a node of an earlier tier, drawn by whole-number weights from a uniform."""
        tier_N, order_N = self.tier_N.long().sort(stable=True)
        total_N = weight_N.long()[order_N].cumsum(0)  # Integers, so that every device draws the same node.
        earlier_E = torch.searchsorted(tier_N, self.tier_N[source_E].long())
        pool_E = total_N[(earlier_E - 1).clamp(min=0)]
        place_E = torch.searchsorted(total_N, (uniform_E.double() * pool_E).long(), right=True)
        return order_N[place_E.minimum(earlier_E - 1).clamp(min=0)]

    def _symmetric(self, edges_2E: Tensor) -> Csr:
        source_E, target_E = edges_2E
        mirrored_E = (target_E * self.nodes + source_E)[source_E != target_E]
        key_E = torch.cat([source_E * self.nodes + target_E, mirrored_E]).sort().values
        ones_E = torch.ones(len(key_E), device=key_E.device)
        return Csr.from_sorted(key_E // self.nodes, key_E % self.nodes, ones_E, (self.nodes, self.nodes))
