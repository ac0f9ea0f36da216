"""Assemble report.html."""

from pathlib import Path

from reports.files import write_csv, write_text
from reports.run import Run, load_run


def write_report(folder: str | Path) -> Run:
    """Write best.csv and report.html from whatever has finished."""
    run = load_run(folder)
    write_csv(run.best, run.folder / "best.csv")
    write_text(run.best.to_html(), run.folder / "report.html")
    return run
