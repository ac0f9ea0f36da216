import shutil

import pytest

from tests.sweeper.support import Process, Project


@pytest.fixture(autouse=True)
def _end_processes():
    """End what a test started and left. Longer-lived fixtures see to their own."""
    before = len(Process.started)
    yield
    while len(Process.started) > before:
        Process.started.pop().end()


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """An undisturbed grid sweep on two workers, traced if strace works here. Tests don't change it."""
    project = Project(tmp_path_factory.mktemp("reference"))
    project.trace, project.home = project.folder / "trace", project.folder / "home"
    project.home.mkdir()
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    under = ("strace", "-f", "--seccomp-bpf", "-qq", "-s", "0", "-e", calls, "-o", project.trace)
    process = project.start(under=under if shutil.which("strace") else (), env={"HOME": str(project.home)})
    try:
        project.output = process.finish()
    finally:
        process.end()
    return project


@pytest.fixture
def finished(reference, project):
    """A project whose run folder is a copy of the reference's."""
    shutil.copytree(reference.run, project.run)
    project.change(denoisers=reference.keys["denoisers"])
    return project
