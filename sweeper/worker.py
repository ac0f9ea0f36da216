"""What runs on the workers. They touch no file: all that they need arrives through Ray's object store."""

import platform
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import ray
import safetensors.torch
import torch

import denoise_core as core
from sweeper.jobs import Job, Outcome
from sweeper.record import NONE, Part, pack_scores

PROBE_CELLS = 6


@dataclass(frozen=True)
class Inputs:
    graph: Any  # An object reference, as is each of `files`.
    recipe: core.Recipe
    cells: list[core.Cell]
    threads: int
    files: dict[tuple[str, str, int], Any]  # By "backbone" or "edits", name and seed.


class Worker:
    """Keeps on the device what trials share. That is bounded by the plan, whatever the number of trials."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._device = torch.device("cuda" if ray.get_gpu_ids() and torch.cuda.is_available() else "cpu")
        # Sums depend on the number of threads, so it is set by the space and not by the machine.
        torch.set_num_threads(inputs.threads)
        self._damage = cache(lambda seed: core.Damage(self._graph, seed))
        self._backbone = cache(lambda *key: core.from_bytes(self._file("backbone", *key), self._device))
        self._edits = cache(lambda *key: safetensors.torch.load(self._file("edits", *key)))

    @cached_property
    def _graph(self) -> core.Graph:
        return ray.get(self._inputs.graph).to(self._device)

    def _file(self, kind: str, name: str, seed: int) -> bytes:
        return ray.get(self._inputs.files[kind, name, seed])

    def fit_part(self, part: Part) -> Outcome:
        outcome = Outcome()
        with self._measured(outcome):
            if part.kind == "backbone":
                model = core.train_backbone(
                    part.name, self._graph, self._inputs.recipe, part.seed, outcome.note
                )
                outcome.files = {"backbone": core.to_bytes(model)}
                outcome.layers = model.layer_names()
            else:
                repair, edits = core.plan_repair(part.name, self._damage(part.seed), self._inputs.cells)
                outcome.files = {"repair": core.to_bytes(repair), "edits": safetensors.torch.save(edits)}
        return outcome

    def run(self, job: Job) -> Iterator[tuple[bool, Outcome]]:
        """Yield whether the job is done, and its outcome: after the probe if there is one, and at the end."""
        outcome = Outcome()
        backbone_name, denoiser_name, layer = job.study
        with self._measured(outcome) as measure:
            for index, (seed, repairs) in enumerate(job.repairs.items()):
                backbone, damage, denoiser = self._backbone(backbone_name, seed), self._damage(seed), None
                edits = [None if name == NONE else self._edits(name, seed) for name in repairs]
                if layer is not None:
                    progress = outcome.note if index == 0 else None
                    denoiser = core.fit_denoiser(
                        denoiser_name, job.params, backbone, self._graph, layer, seed, progress
                    )
                if job.probe and index == 0:
                    probed_RCS = core.score(
                        backbone, damage, _spread(self._inputs.cells), denoiser, layer, edits
                    )
                    outcome.probe = float(probed_RCS[..., 0].mean(axis=1).max())
                    measure()
                    yield False, outcome
                accuracy_RCS = core.score(backbone, damage, self._inputs.cells, denoiser, layer, edits)
                outcome.scores += [
                    pack_scores(n, seed, a) for n, a in zip(repairs, accuracy_RCS, strict=True)
                ]
                if denoiser is not None and seed == job.keep_seed:
                    outcome.files = {"denoiser": core.to_bytes(denoiser)}
        yield True, outcome

    @contextmanager
    def _measured(self, outcome: Outcome) -> Iterator[Any]:
        """Fill in the outcome's time, memory and error. A failure is a value, so that the worker lives on."""
        began = time.perf_counter()

        def measure() -> None:
            outcome.seconds = time.perf_counter() - began
            outcome.host, outcome.device = platform.node(), self._device.type
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            outcome.peak_mb = round(peak / (2**20 if sys.platform == "darwin" else 2**10), 1)
            if self._device.type == "cuda":
                outcome.gpu_peak_mb = round(torch.cuda.max_memory_reserved() / 2**20, 1)

        try:
            yield measure
        except (torch.AcceleratorError, ray.exceptions.RayError):
            raise  # The process is unfit for more work, and the driver will try another.
        except Exception as error:
            outcome.error = f"{type(error).__name__}: {error}"[:2000]
        measure()


def fit_part(inputs: Inputs, part: Part) -> Outcome:
    return Worker(inputs).fit_part(part)


def gpu_bytes() -> int:
    """The memory of this task's GPU; 0 if torch can't use it."""
    return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0


def _spread(cells: list[core.Cell]) -> list[core.Cell]:
    """A few cells that stand for the grid: the same for every trial, from light damage to heavy."""
    # Steps of the golden ratio keep the picks from falling on the same edge noise in each block.
    places = (np.arange(1, PROBE_CELLS + 1) * 0.6180339887 % 1 * len(cells)).astype(int)
    return [cells[place] for place in sorted(set(places))]
