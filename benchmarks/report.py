"""Time the report on simulated sweeps of full.yaml's size, and of ten times that.

Run from the checkout: python -m benchmarks.report
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.reports.simulated import simulate

LEVELS = tuple(range(0, 101, 10))


def make_run(folder: Path, scale: int = 1) -> Path:
    """400 × `scale` trials, 3 seeds and 484 cells, each scored with and without an edge repair."""
    return simulate(
        folder,
        backbones=("mlp", "node2vec", "gcn", "sage"),
        denoisers=("posterior_rbm", "robust_rbm", "rbm", "gaussian", "mda"),
        layers=(0, 1, 2, 3),
        trials=5 * scale,
        repairs=("none", "prune"),
        n_x=LEVELS,
        n_a=LEVELS,
    )


def time_build(folder: Path) -> dict[str, float]:
    """Build in a fresh interpreter, as the command line does, so that imports count."""
    build = (
        "import pathlib, sys, reports; reports.write_report(sys.argv[1]);"
        "print(pathlib.Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])"
    )
    start, before = time.perf_counter(), os.times()
    peak_kb = subprocess.check_output([sys.executable, "-c", build, folder])
    after = os.times()
    return {
        "build_s": time.perf_counter() - start,
        "build_cpu_s": sum(after[2:4]) - sum(before[2:4]),
        "peak_gb": int(peak_kb) / 1e6,
        "size_mb": (folder / "report.html").stat().st_size / 1e6,
    }


def time_draw(folder: Path, repeats: int = 5) -> dict[str, float]:
    """Median seconds from navigation until every figure is painted, each time in a new browser context."""
    painted = """async () => {
        while (!document.body?.dataset.drawnAt) await new Promise(requestAnimationFrame);
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        return performance.now() / 1000;
    }"""
    seconds = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(repeats):
            page = browser.new_page()
            page.goto((folder / "report.html").resolve().as_uri(), wait_until="commit")
            seconds.append(page.evaluate(painted))
            page.close()
    return {"draw_s": statistics.median(seconds)}


def measure(scale: int = 1) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = make_run(Path(scratch), scale)
        return time_build(folder) | time_draw(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scales", nargs="*", type=int, default=[1, 10], help="multiples of 400 trials")
    for scale in parser.parse_args().scales:
        figures = "  ".join(f"{name} {value:.2f}" for name, value in measure(scale).items())
        print(f"{400 * scale} trials: {figures}", flush=True)
