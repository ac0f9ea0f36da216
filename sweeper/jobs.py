"""What the driver and the workers say to each other."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from sweeper.record import Event, Params, Study

Curve = list[tuple[int, dict[str, float]]]


@dataclass(frozen=True)
class Job:
    """The part of a trial that has no scores yet."""

    trial: int
    study: Study
    params: Params
    repairs: dict[int, list[str]]  # By seed.
    probe: bool  # Report on a few cells first, so that the trial can be pruned.
    keep_seed: int | None  # Send back the denoiser that is fitted with this seed.


@dataclass
class Outcome:
    """What a job or a part has come to so far."""

    seconds: float = 0.0
    host: str = ""
    device: str = ""
    peak_mb: float = 0.0
    gpu_peak_mb: float = 0.0
    error: str = ""
    curve: Curve = field(default_factory=list)
    probe: float | None = None
    scores: list[Event] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)  # A backbone's names for them.
    files: dict[str, bytes] = field(default_factory=dict)

    def note(self, step: int, metrics: dict[str, float]) -> None:
        self.curve.append((int(step), {k: float(v) for k, v in metrics.items() if math.isfinite(v)}))

    def fields(self, *without: str) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("files", *without)}


def cause_of(ray_error: str) -> str:
    """Ray's account of a worker's death, on one line, without its colours and identifiers."""
    text = re.sub(r"\x1b\[[\d;]*m", "", ray_error)
    if "Traceback" in text or 'File "' in text:
        text = text.strip().splitlines()[-1]
    text = re.sub(r"(?m)^\s+(class_name|actor_id|pid|namespace|ip):.*$|^Failure # .*$", "", text)
    return " ".join(text.split())[:600]
