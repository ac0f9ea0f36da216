"""The driver's cost over thousands of trials that do next to nothing: it must not grow with their number.

python -m benchmarks.driver [--trials 5000] [--sampler grid]
"""

import argparse
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import torch

import sweeper
from denoise_core import Denoiser, Settings, Topology

LAYERS = [0, 1, 2, 3]
BACKBONES = ["mlp", "gcn"]
SLICES = 10


class IdleConfig(Settings):
    tag: int = 0


class Idle(Denoiser):
    Config = IdleConfig

    def learn(self, *_: object) -> None:
        pass

    def restore(self, z_NZ: torch.Tensor, topology: Topology, generator: torch.Generator) -> torch.Tensor:
        return z_NZ[topology.noisy_M]


def watch(journal: Path, samples: list[tuple[float, ...]], done: threading.Event) -> None:
    """Sample the finished trials, wall time, and the CPU time and memory of this process."""
    process, finished, read = psutil.Process(), 0, 0
    while not done.wait(0.2):
        if journal.exists():
            with journal.open("rb") as file:
                file.seek(read)
                lines = file.read().rpartition(b"\n")[0]
            finished, read = finished + lines.count(b'"event": "finish"'), read + len(lines)
            samples.append(
                (finished, time.monotonic(), time.process_time(), process.memory_info().rss / 2**20)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--sampler", default="grid", choices=["grid", "random", "tpe"])
    args = parser.parse_args()
    space = {
        "dataset": "digits",
        "backbones": BACKBONES,
        "layers": LAYERS,
        "training": {"epochs": 1, "width": 4},
        "denoisers": {"benchmarks.driver:Idle": {"tag": {"low": 0, "high": 10**6}}},
        "noise": {"x_kinds": "blank", "n_x": 50, "a_kinds": "blank", "n_a": 0},
        "search": {"sampler": args.sampler, "trials": args.trials // (len(BACKBONES) * len(LAYERS))},
    }
    samples: list[tuple[float, ...]] = []
    done = threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        threading.Thread(
            target=watch, args=(Path(folder, "journal.jsonl"), samples, done), daemon=True
        ).start()
        began = time.monotonic()
        total = len(sweeper.launch(space, folder, quiet=True).trials)
        done.set()
    print(f"{total} trials in {time.monotonic() - began:.0f} s, from launch to report\n")
    table = np.array(samples)
    marks = table[np.searchsorted(table[:, 0], np.linspace(1, total, SLICES + 1)).clip(max=len(table) - 1)]
    print("up to trial  wall ms/trial  driver CPU ms/trial  driver MB")
    for mark, (count, wall, cpu, _) in zip(marks[1:], np.diff(marks, axis=0), strict=True):
        print(f"{mark[0]:11.0f}  {1000 * wall / count:13.1f}  {1000 * cpu / count:19.1f}  {mark[3]:9.0f}")


if __name__ == "__main__":
    main()
