"""How much damage a graph seems to have suffered, whichever denoiser is used on it."""

import torch
from torch import Tensor

from denoise_core.graph import Graph
from denoise_core.parts import Part, Settings
from denoise_core.repairs.drop import Drop
from denoise_core.seeding import generator_for
from denoise_core.topology import Topology


class Diagnosis(Part):
    def __init__(self, config: Settings | None = None) -> None:
        super().__init__(config)
        self.repair = Drop()

    def fit(self, graph: Graph, seed: int = 0) -> "Diagnosis":
        self.repair.fit(graph, seed)
        return self.frozen()

    @torch.no_grad()
    def forward(self, x_NF: Tensor, topology: Topology, seed: int = 0) -> dict[str, float]:
        """Blind estimates over the noisy nodes.

        `damaged_nodes`, `missing_entries` and `rewired_links` are shares from 0 to 1. `noise_to_signal` is the
        mean square of additive noise over the features' variance.
        """
        detector, x_MF = self.repair.detector, x_NF[topology.noisy_M]
        if not len(x_MF):
            return dict.fromkeys(
                ("damaged_nodes", "missing_entries", "noise_to_signal", "rewired_links"), 0.0
            )
        survey = detector.denoiser.survey
        found = survey(x_MF)
        rounded_M = (found.z_BZ != x_MF).any(1)
        power_F = (found.excess.variance_Z + found.excess.shift_Z.square()) * found.noised_B.float().mean()
        binary_F = ((found.z_BZ - x_MF) / survey.prior.scale_Z).square().mean(0)
        return {
            "damaged_nodes": float((found.damaged_B | rounded_M).float().mean()),
            "missing_entries": float(found.blank_rate_B.mean()),
            "noise_to_signal": float(binary_F.where(survey.binary_Z, power_F).mean().clamp(min=0)),
            "rewired_links": detector(x_NF, topology, generator_for(seed, "mending", x_NF.device)).share,
        }
