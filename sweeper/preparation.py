"""Backbones and edge repairs: fitted once per seed, as Ray tasks, and kept in the run folder."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray

from reports import RunError
from sweeper import worker
from sweeper.folder import model_path, write_whole
from sweeper.jobs import Outcome, cause_of
from sweeper.record import Part, Record
from sweeper.resources import Capacity

_NEEDED_BY_TRIALS = {"backbone": "backbone", "repair": "edits"}


def check_files(record: Record) -> None:
    """A backbone trained anew might differ from the one that the finished trials were scored with."""
    for part in record.parts:
        path = model_path(record.folder, _NEEDED_BY_TRIALS[part.kind], part.name, part.seed)
        if not path.is_file():
            raise RunError(f"{path} is missing, and the run can't be continued without it.")


def fit_parts(
    parts: list[Part], record: Record, inputs: worker.Inputs, capacity: Capacity, tick: Callable[[int], None]
) -> dict[Part, str]:
    """Fit and record `parts`, telling `tick` how many are done. Returns the errors of those that failed."""
    demand = capacity.demand
    task = ray.remote(num_cpus=demand.cpus, num_gpus=demand.gpus, memory=demand.memory, max_retries=3)(
        worker.fit_part
    )
    waiting = parts[::-1]
    running: dict[Any, Part] = {}
    errors = {}
    while waiting or running:
        while waiting and len(running) < capacity.wanted:
            part = waiting.pop()
            running[task.remote(inputs, part)] = part
        tick(len(parts) - len(waiting) - len(running))
        for reference in ray.wait(list(running), timeout=0.2)[0]:
            part = running.pop(reference)
            try:
                outcome = ray.get(reference)
            except ray.exceptions.RayError as error:
                outcome = Outcome(error=cause_of(str(error)))
            if outcome.error:
                errors[part] = outcome.error
                continue
            for kind, data in outcome.files.items():
                write_whole(model_path(record.folder, kind, part.name, part.seed), data)
            record.append("part", **part._asdict(), **outcome.fields("error", "probe", "scores"))
    return errors


def with_parts(inputs: worker.Inputs, record: Record) -> worker.Inputs:
    """The driver puts the files in the object store itself, so that no worker's death can lose them."""
    keys = [(_NEEDED_BY_TRIALS[part.kind], part.name, part.seed) for part in record.parts]
    return replace(inputs, files={key: ray.put(model_path(record.folder, *key).read_bytes()) for key in keys})
