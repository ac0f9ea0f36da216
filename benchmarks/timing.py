"""Clocks, and the result of one comparison."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

SAME_WITHIN = 0.1
"""In points of accuracy, for the same weights on the same damage."""
_REPEATS, _ENOUGH_SECONDS = 7, 1.0


@dataclass(frozen=True)
class Result:
    ours_s: float
    baseline_s: float
    note: str = ""
    agrees: bool = True


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The best time of a few runs, or of one that is long, and what the last returned."""
    seconds: list[float] = []
    while len(seconds) < _REPEATS and sum(seconds) < _ENOUGH_SECONDS * (1 + (len(seconds) < 2)):
        began = time.perf_counter()
        answer = work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - began)
    return min(seconds), answer


def python(*words: object, env: dict[str, str] | None = None) -> float:
    """The time of a fresh interpreter, imports included."""
    path = os.pathsep.join([str(Path(__file__).resolve().parents[1]), *filter(None, sys.path)])
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, words)],
        env={**os.environ, "PYTHONPATH": path, **(env or {})},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{words[1]} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


@contextmanager
def child_memory() -> Iterator[dict[float, float]]:
    """Fills with the megabytes that this process's largest child holds, by the time of day."""
    import psutil

    samples, done = {}, threading.Event()

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.Error, ValueError):
                samples[time.time()] = (
                    max(child.memory_info().rss for child in psutil.Process().children()) / 1e6
                )

    (thread := threading.Thread(target=watch)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def same_weights(ours: ArrayLike, plain: ArrayLike) -> tuple[str, bool]:
    """A note and a verdict on accuracies that should be equal in every cell."""
    gap = 100 * np.abs(np.subtract(ours, plain)).max()
    return f"same weights: largest gap {gap:.2f} points", bool(gap <= SAME_WITHIN)


def trained_apart(ours: ArrayLike, plain: ArrayLike) -> str:
    """A note on accuracies that differ as two seeds' do."""
    return f"trained apart: {100 * np.mean(ours):.1f}% and {100 * np.mean(plain):.1f}%"
