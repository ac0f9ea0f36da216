"""What `status`, `report` and the end of a launch show. None of it needs torch or Ray."""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import reports
from sweeper.folder import claim, in_use
from sweeper.record import FINISHED, NONE, Record
from sweeper.tables import write_tables
from sweeper.terminal import Terminal, duration, time_left
from sweeper.tracking import Tracker

_CAUSES_SHOWN = 5


def show_status(folder: Path) -> None:
    record, terminal = Record.read(folder), Terminal()
    state = _state(record, in_use(record.folder))
    terminal.say(f"{record.launch['name']}: {state}")
    if record.end.get("error"):
        terminal.say(record.end["error"])
    if state == "running":
        terminal.say(_activity(record))
    with tempfile.TemporaryDirectory() as scratch:  # Looking changes nothing in the folder.
        write_tables(record, state, Path(scratch))
        summarise(terminal, record, reports.load_run(scratch))


def rebuild_report(folder: Path) -> None:
    record, terminal = Record.read(folder), Terminal()
    running = in_use(record.folder)
    with ExitStack() as stack:
        tracker = None
        if not running:  # Otherwise the launch is keeping MLflow up to date.
            stack.enter_context(claim(record.folder))
            record.refresh()
            tracker = stack.enter_context(Tracker(record.folder, terminal.say))
        run = publish(record, _state(record, running), tracker)
    summarise(terminal, record, run)
    terminal.say(f"Report: {record.folder / 'report.html'}")


def publish(
    record: Record, state: str, tracker: Tracker | None, patience: float | None = None
) -> reports.Run:
    """Write the tables and the report. MLflow goes first, because they link to its runs."""
    if tracker:
        tracker.catch_up(patience)
    write_tables(record, state)
    run = reports.write_report(record.folder)
    if tracker:
        tracker.add_report(patience)
    return run


def summarise(terminal: Terminal, record: Record, run: reports.Run) -> None:
    trials = record.finished()
    states = Counter(trial.state for trial in trials)
    planned = sum(study["trials"] for study in record.launch["studies"])
    counts = ", ".join(f"{states[state]} {state}" for state in FINISHED if states[state]) or "none finished"
    terminal.say(f"Trials: {len(trials)} of {planned} ({counts}) in {duration(record.wall_seconds)}")
    if behind := sum(trial.state == "complete" and bool(record.missing(trial)) for trial in trials):
        terminal.say(f"{behind} of them still lack added seeds or edge repairs")
    if peaks := _peaks(record):
        terminal.say(f"Peak memory of a worker: {peaks}")
    causes = Counter(trial.error for trial in trials if trial.state == "failed")
    for cause, count in causes.most_common(_CAUSES_SHOWN):
        terminal.say(f"{count} failed: {cause}")
    if len(causes) > _CAUSES_SHOWN:
        terminal.say("The other causes are in trials.csv.")
    if winners := reports.winners(run):
        terminal.say("\nWinners over all cells, picked on validation; test accuracy in percent:")
        _print_winners(terminal, winners)
        terminal.say()


def _print_winners(terminal: Terminal, winners: list[reports.Choice]) -> None:
    rows = []
    for choice in winners:
        gain = f"{100 * choice.gain:+.1f}"
        if choice.gain_low is not None and choice.gain_high is not None:
            gain += f" ({100 * choice.gain_low:+.1f} to {100 * choice.gain_high:+.1f})"
        layer = "-" if choice.layer is None else f"z{choice.layer}"
        accuracies = [f"{100 * value:.1f}" for value in (choice.baseline_accuracy, choice.test_accuracy)]
        rows.append(
            [
                choice.backbone,
                choice.denoiser,
                layer,
                choice.edge_repair,
                str(choice.trial),
                *accuracies,
                gain,
            ]
        )
    print_table(
        terminal, ["backbone", "denoiser", "layer", "repair", "trial", "before", "after", "gain"], rows
    )


def print_table(terminal: Terminal, header: list[str], rows: list[list[str]]) -> None:
    """Columns as wide as their contents, so that a narrow terminal or a log cuts no name short."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        terminal.say("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _state(record: Record, running: bool) -> str:
    return record.end.get("state") or ("running" if running else "interrupted")


def _activity(record: Record) -> str:
    began = record.launch["time"]
    if not any(trial.state == "started" for trial in record.trials.values()):
        return f"{len(record.parts)} backbones and edge repairs fitted"
    ends = [t.finished_at for t in record.finished() if t.finished_at > began and t.study.denoiser != NONE]
    since = max([began, *(event["time"] for event in record.parts.values())])
    left = sum(study["trials"] for study in record.launch["studies"]) - len(record.finished())
    under_way = f"{len(record.trials) - len(record.finished())} trials under way"
    return ", ".join(filter(None, [under_way, time_left(time.time() - since, len(ends), left)]))


def _peaks(record: Record) -> str:
    figures = [(event["peak_mb"], event["gpu_peak_mb"]) for event in record.parts.values()]
    figures += [(trial.peak_mb, trial.gpu_peak_mb) for trial in record.finished()]
    if not figures:
        return ""
    host, gpu = map(max, zip(*figures, strict=True))
    return f"{host:,.0f} MB" + (f", and {gpu:,.0f} MB on the GPU" if gpu else "")
