"""Carry out a plan on Ray: backbones and edge repairs first, then the trials."""

import time

import ray

import denoise_core as core
from sweeper import SweepError
from sweeper.agenda import Agenda
from sweeper.cluster import connected
from sweeper.interrupts import raise_if_interrupted
from sweeper.plan import Plan
from sweeper.preparation import fit_parts, with_parts
from sweeper.record import NONE, Part, Record, Trial, grid_cells
from sweeper.resources import Capacity, size_trials
from sweeper.tables import write_tables
from sweeper.terminal import Terminal, time_left
from sweeper.tuning import run_trials
from sweeper.worker import Inputs

_TABLES_SHARE_OF_TIME = 0.01
_SECONDS_BETWEEN_TABLES = 2


def execute(
    plan: Plan, record: Record, graph: core.Graph, address: str | None, retry_failed: bool, terminal: Terminal
) -> None:
    """Raises SweepError if, in the end, some study has no result."""
    space, agenda = plan.space, Agenda(plan, record, retry_failed)
    parts = [part for part in plan.parts() if part not in record.parts]
    errors: dict[Part, str] = {}

    def show(stage: str, done: int = 0, total: int | None = None, *details: str) -> None:
        raise_if_interrupted()
        terminal.progress(stage, done, total, *details)

    if parts or agenda.waiting:
        show("Joining the cluster" if address else "Starting Ray")
        with connected(address, _plug_ins(plan)):
            cells = [core.Cell(*cell) for cell in grid_cells(space.noise.model_dump())]
            needed = core.trial_bytes(graph, space.training, cells, len(space.seeds), _widest(plan))
            capacity = size_trials(space.resources, needed, show)
            terminal.say(f"Ray: {capacity.describe()}, each with {capacity.demand}")
            inputs = Inputs(ray.put(graph), space.training, cells, capacity.demand.cpus, files={})
            stage = "Backbones and edge repairs" if any(p.kind == "repair" for p in parts) else "Backbones"
            errors = fit_parts(
                parts,
                record,
                inputs,
                capacity,
                lambda done: show(stage, done, len(parts), capacity.describe()),
            )
            if not any(part.kind == "repair" for part in errors):
                agenda.drop_unready()
                watch = _Watch(record, agenda, capacity, terminal)
                run_trials(agenda, with_parts(inputs, record), capacity, watch.tick)
    _judge(plan, record, agenda, errors)


class _Watch:
    """Keeps the progress line and the tables fresh while trials run."""

    def __init__(self, record: Record, agenda: Agenda, capacity: Capacity, terminal: Terminal) -> None:
        self._record, self._agenda, self._capacity, self._terminal = record, agenda, capacity, terminal
        self._total, self._began = agenda.waiting, time.monotonic()
        self._denoised = self._failed = 0
        self._left, self._causes = "", set[str]()
        self._stale, self._tables_due = False, 0.0

    def tick(self, trial: Trial | None) -> None:
        raise_if_interrupted()
        left = self._agenda.waiting + len(self._agenda.running)
        if trial:
            self._stale = True
            self._note_failure(trial)
            self._denoised += trial.study.denoiser != NONE
            self._left = time_left(time.monotonic() - self._began, self._denoised, left)
        failed = f"{self._failed} failed" if self._failed else ""
        self._terminal.progress(
            "Trials", self._total - left, self._total, failed, self._capacity.describe(), self._left
        )
        if not trial and self._stale and (began := time.monotonic()) > self._tables_due:
            write_tables(self._record, "running")
            pause = max(_SECONDS_BETWEEN_TABLES, (time.monotonic() - began) / _TABLES_SHARE_OF_TIME)
            self._stale, self._tables_due = False, time.monotonic() + pause

    def _note_failure(self, trial: Trial) -> None:
        self._failed += trial.state == "failed"
        if trial.error and trial.error not in self._causes and len(self._causes) < 10:
            self._causes.add(trial.error)
            self._terminal.say(f"Trial {trial.number} ({trial.study.name}) failed: {trial.error}")


def _judge(plan: Plan, record: Record, agenda: Agenda, errors: dict[Part, str]) -> None:
    if errors:
        causes = {(part.kind, part.name): f"with seed {part.seed}: {error}" for part, error in errors.items()}
        raise SweepError(
            "\n".join(f"The {kind} {name} failed {cause}" for (kind, name), cause in causes.items())
        )
    failures = {trial.study: trial.error for trial in record.finished() if trial.state == "failed"}
    if agenda.hopeless:
        raise SweepError(f"Every trial has failed, so the sweep was stopped. {list(failures.values())[-1]}")
    answered = {trial.study for trial in record.finished() if trial.state == "complete"}
    if empty := [study for study in plan.studies if study not in answered]:
        raise SweepError(
            f"{len(empty)} of {len(plan.studies)} studies have no complete trial, such as {empty[0].name}. "
            + failures.get(empty[0], "")
        )


def _plug_ins(plan: Plan) -> set[str]:
    space = plan.space
    names = [*space.edge_repair, *space.noise.x_kinds, *space.noise.a_kinds]
    names += [name for study in plan.totals() for name in (study.backbone, study.denoiser)]
    return {name for name in names if ":" in name}


def _widest(plan: Plan) -> int:
    """The most hidden units that a trial may have."""
    widths = [0]
    for parameters in plan.space.denoisers.values():
        spec = parameters.get("hidden")
        widths += [spec["high"]] if isinstance(spec, dict) else spec if isinstance(spec, list) else [spec]
    return max(width for width in widths if isinstance(width, int))
