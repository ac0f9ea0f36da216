import shutil

import pytest

from reports import write_report
from tests.reports.simulated import simulate


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished three-seed sweep with its report. Tests must not change it."""
    return write_report(simulate(tmp_path_factory.mktemp("run"), repairs=("none", "prune"), trials=6))


@pytest.fixture
def folder(run, tmp_path):
    """A copy of that sweep to damage."""
    return shutil.copytree(run.folder, tmp_path / "run", ignore=shutil.ignore_patterns("best.csv", "*.html"))
