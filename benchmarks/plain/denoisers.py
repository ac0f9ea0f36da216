"""Denoisers in stock PyTorch. Each is fitted to clean rows, and maps all rows to new noisy ones."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_torch_csr_tensor, to_undirected

from benchmarks.plain.noise import stream


class Rbm:
    """Eager CD-k with the gradients written out, which is faster than autograd on the free energy."""

    def __init__(self, rows: Tensor, params: dict, seed: int) -> None:
        self.seed, self.sample = seed, params.get("readout") == "sample"
        self.binary = bool(((rows == 0) | (rows == 1)).all())
        self.centre, self.scale = (0, 1) if self.binary else (rows.mean(0), rows.std(0).clamp(min=1e-6))
        rows = (rows - self.centre) / self.scale
        self.weight = 0.01 * torch.randn(rows.shape[1], params.get("hidden", 1024), device=rows.device)
        self.visible_bias = rows.mean(0).logit(eps=1e-3) if self.binary else rows.mean(0)
        self.hidden_bias = torch.zeros_like(self.weight[0])
        self.log_sigma = torch.full_like(rows[0], 0 if self.binary else math.log(0.3))
        self.learn(rows, params)

    def up(self, visible: Tensor) -> Tensor:
        return torch.addmm(self.hidden_bias, visible / self.log_sigma.exp(), self.weight).sigmoid_()

    def down(self, hidden: Tensor) -> Tensor:
        mean = self.visible_bias + (hidden @ self.weight.T) * self.log_sigma.exp()
        return mean.sigmoid_() if self.binary else mean

    def draw(self, mean: Tensor, generator: torch.Generator | None = None) -> Tensor:
        if self.binary:
            return (torch.rand(mean.shape, generator=generator, device=mean.device) < mean).float()
        return mean + torch.randn(mean.shape, generator=generator, device=mean.device) * self.log_sigma.exp()

    def learn(self, rows: Tensor, params: dict) -> None:
        tensors = [self.weight, self.visible_bias, self.hidden_bias, self.log_sigma]
        optimiser = torch.optim.Adam(tensors, lr=params.get("lr", 1e-3), fused=True)
        batch = params.get("batch_size", 64)
        for _ in range(params.get("steps", 5000)):
            v0 = rows[torch.randint(len(rows), (batch,), device=rows.device)]
            h0 = h1 = self.up(v0)
            for _ in range(params.get("cd_steps", 1)):
                v1 = self.draw(self.down((torch.rand_like(h1) < h1).float()))
                h1 = self.up(v1)
            sigma = self.log_sigma.exp()
            self.weight.grad = (v1 / sigma / batch).T @ h1 - (v0 / sigma / batch).T @ h0
            self.visible_bias.grad = (v1 - v0).mean(0) / sigma**2
            self.hidden_bias.grad = (h1 - h0).mean(0)
            if not self.binary:
                squares = ((v1 - self.visible_bias) ** 2 - (v0 - self.visible_bias) ** 2).mean(0) / sigma**2
                self.log_sigma.grad = -squares - (self.weight * self.weight.grad).sum(1)
            optimiser.step()
            self.log_sigma.clamp_(min=math.log(0.05))

    def __call__(self, z: Tensor, noisy: Tensor, edge_index: Tensor) -> Tensor:
        visible = self.down(self.up((z[noisy] - self.centre) / self.scale))
        if self.sample:
            visible = self.draw(visible, torch.Generator(z.device).manual_seed(stream(self.seed, "readout")))
        return visible * self.scale + self.centre


class Recentre:
    def __init__(self, rows: Tensor, params: dict, seed: int) -> None:
        self.centre = rows.mean(0)

    def __call__(self, z: Tensor, noisy: Tensor, edge_index: Tensor) -> Tensor:
        rows = z[noisy]
        return rows + (self.centre - rows.mean(0))


class MeanFill(Recentre):
    """Takes every zero for a blank, where the project first estimates which are."""

    def __call__(self, z: Tensor, noisy: Tensor, edge_index: Tensor) -> Tensor:
        rows = z[noisy]
        return rows.where(rows != 0, self.centre)


class FeaturePropagation:
    """Takes every zero of a noisy row for a blank, where the project first estimates which are."""

    def __init__(self, rows: Tensor, params: dict, seed: int) -> None:
        self.rounds = params.get("rounds", 40)

    def __call__(self, z: Tensor, noisy: Tensor, edge_index: Tensor) -> Tensor:
        missing, filled = (z == 0) & noisy[:, None], z
        if missing.any():
            both_ways = to_undirected(edge_index, num_nodes=len(z))
            weighted = gcn_norm(both_ways, num_nodes=len(z), add_self_loops=False)
            matrix = to_torch_csr_tensor(*weighted, len(z), is_coalesced=True)
            for _ in range(self.rounds):
                filled = (matrix @ filled).where(missing, z)
        return filled[noisy]


class Mda:
    def __init__(self, rows: Tensor, params: dict, seed: int) -> None:
        rows = pad(rows, (0, 1), value=1).double()
        scatter = rows.T @ rows / len(rows)
        kept = pad(torch.full_like(rows[0, 1:], 1 - params.get("dropout", 0.5)), (0, 1), value=1)
        blanked = (scatter * kept * kept[:, None]).diagonal_scatter(scatter.diagonal() * kept + 1e-9)
        self.weight = torch.linalg.solve(blanked, scatter[:, :-1] * kept[:, None]).float()

    def __call__(self, z: Tensor, noisy: Tensor, edge_index: Tensor) -> Tensor:
        return torch.addmm(self.weight[-1], z[noisy], self.weight[:-1])


DENOISERS = {
    "rbm": Rbm,
    "recentre": Recentre,
    "mean_fill": MeanFill,
    "feature_propagation": FeaturePropagation,
    "mda": Mda,
}
