"""A denoiser that only takes time."""

import time

import torch

from denoise_core import Denoiser, Settings, Topology


class BusyConfig(Settings):
    work_s: float = 0
    tag: int = 0


class Busy(Denoiser):
    """Uses a fixed amount of a core's time, so that it slows down when anything else takes that core."""

    Config = BusyConfig

    def learn(self, *_: object) -> None:
        began = time.thread_time()
        while time.thread_time() - began < self.config.work_s:
            torch.ones(256, 256) @ torch.ones(256, 256)

    def restore(self, z_NZ: torch.Tensor, topology: Topology, generator: torch.Generator) -> torch.Tensor:
        return z_NZ[topology.noisy_M]
