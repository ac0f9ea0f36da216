"""The report, on simulated sweeps of full.yaml's size and of ten times that."""

import shutil
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.bench import Bench
from benchmarks.plain.report import CELL
from benchmarks.timing import Result, child_memory, python
from tests.reports.simulated import simulate

LEVELS = tuple(range(0, 101, 10))
_PAINTED = """async () => {
    while (!document.body?.dataset.drawnAt) await new Promise(requestAnimationFrame);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() / 1000;
}"""


def reporting(trials: int, bench: Bench) -> Result:
    """Three seeds and 484 cells, each scored with and without an edge repair."""
    folder = simulate(
        bench.folder / f"report-{trials}",
        backbones=("mlp", "node2vec", "gcn", "sage"),
        denoisers=("posterior_rbm", "robust_rbm", "rbm", "gaussian", "mda"),
        layers=(0, 1, 2, 3),
        trials=trials // 80,
        repairs=("none", "prune"),
        n_x=LEVELS,
        n_a=LEVELS,
    )
    with child_memory() as megabytes:
        ours_s = python("-c", "import reports, sys; reports.write_report(sys.argv[1])", folder)
    plain_s = python("-m", "benchmarks.plain.report", folder)
    winners = pd.read_csv(folder / "best.csv").merge(pd.read_csv(folder / "plain.csv"), on=CELL)
    alike = winners.query(
        "trial_x == trial_y and edge_repair_x == edge_repair_y"
    )  # The two break ties differently.
    same = np.allclose(winners.val_accuracy, winners.val) and np.allclose(alike.gain, alike["mean"])
    note = f"{'same' if same else 'different'} winners; peak {max(megabytes.values()):.0f} MB; "
    note += f"file {(folder / 'report.html').stat().st_size / 1e6:.1f} MB"
    if shutil.which("chromium"):
        note += f", drawn in {_drawing_seconds(folder / 'report.html'):.1f} s"
    return Result(ours_s, plain_s, note, same)


def _drawing_seconds(report: Path) -> float:
    """The median from navigation until every figure is painted, each time in a new browser context."""
    from playwright.sync_api import sync_playwright

    seconds = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(5):
            page = browser.new_page()
            page.goto(report.resolve().as_uri(), wait_until="commit")
            seconds.append(page.evaluate(_PAINTED))
            page.close()
    return statistics.median(seconds)


CASES = {f"report/{trials}": partial(reporting, trials) for trials in (400, 4000)}
