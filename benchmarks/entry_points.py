"""Time each way in and out, on a graph as it is given and as tables.

Run from the checkout: python -m benchmarks.entry_points SOURCE [--data-dir DIR] [--epochs N]
Each row is a fresh process, so its imports count; a row with a dot is a call in "in Python".
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import psutil
import yaml

import denoise_core as core

_IN_PYTHON = """
import sys, time, yaml
import denoise_core as core
from benchmarks.entry_points import timed
space = yaml.safe_load(open("given.yaml"))
with timed(". load_graph, as given"):
    graph = core.load_graph(space["dataset"], space["data_dir"])
for kind in ("csv", "parquet"):
    with timed(f". load_graph, {kind}"):
        named = core.load_graph(yaml.safe_load(open(f"{kind}.yaml"))["dataset"])
data = graph.to_data()
with timed(". load_graph, PyG Data"):
    core.load_graph(data)
with timed(". fit"):
    pipeline = core.fit(named, "gcn", "posterior_rbm", training=space["training"])
pipeline.save("export")  # The sweep's winner may have no denoiser, and would flatter what follows.
with timed(". Pipeline.load"):
    pipeline = core.Pipeline.load("export")
damaged = core.Damage(graph)(core.Cell("blank", 50)).to_data()
with timed(". pipeline(data)"):
    prediction = pipeline(damaged)
with timed(". prediction.damage"):
    prediction.damage
from torch_geometric.nn import GAT
model = GAT(data.num_features, 64, 2, graph.classes)
with timed(". compare_layers, a GAT's 3 layers in 1 cell"):
    core.compare_layers(graph, model, cells=[core.Cell("blank", 50)])
"""


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    _row(what, time.perf_counter() - wall, time.process_time() - cpu)


def run(what: str, folder: Path, *words: str) -> None:
    """Ray's workers are not waited for by their parent, so the family's CPU time is sampled."""
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).resolve().parents[1])}
    began, seconds = time.perf_counter(), {}
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, *words], cwd=folder, env=env, stdout=log)
        while process.poll() is None:
            try:
                seconds |= {p.pid: sum(p.cpu_times()[:2]) for p in [process, *process.children(True)]}
            except psutil.Error:
                continue
            time.sleep(0.05)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, words)
        _row(what, time.perf_counter() - began, sum(seconds.values()))
        log.seek(0)
        print(*(line for line in log if line.startswith("| .")), sep="", end="")


def write_tables(graph: core.Graph, folder: Path, stem: str) -> None:
    ids = pd.RangeIndex(graph.topology.nodes).map("node-{}".format).to_numpy()
    nodes = pd.DataFrame(graph.to_data().x.numpy()).add_prefix("f").assign(topic=graph.y_N.numpy())
    nodes.insert(0, "id", ids)
    nodes["split"] = pd.Series(graph.topology.tier_N.numpy()).map(dict(enumerate(("train", "val", "test"))))
    edges = pd.DataFrame(ids[graph.topology.edges_2E.T.numpy()], columns=["source", "target"])
    for name, table in (("nodes", nodes), ("edges", edges)):
        table.to_csv(folder / f"{stem}{name}.csv", index=False)
        table.to_parquet(folder / f"{stem}{name}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a data set's name, or an .npz file")
    parser.add_argument("--data-dir", type=os.path.abspath)
    parser.add_argument("--epochs", type=int, default=500)
    args = parser.parse_args()
    source = os.path.abspath(args.source) if args.source.endswith(".npz") else args.source  # noqa: PTH100
    graph = core.load_graph(source, args.data_dir)
    space = {
        "data_dir": args.data_dir,
        "backbones": ["gcn"],
        "training": {"epochs": args.epochs},
        "layers": [0],
        "denoisers": ["posterior_rbm"],
        "noise": {"x_kinds": ["blank"], "n_x": [0, 50], "a_kinds": ["blank"], "n_a": [0]},
        "resources": {"workers": 1},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_tables(graph, folder, "")
        write_tables(core.Damage(graph)(core.Cell("blank", 50)), folder, "damaged-")
        sources = {"given": source} | {
            kind: {"nodes": f"nodes.{kind}", "edges": f"edges.{kind}", "label": "topic"}
            for kind in ("csv", "parquet")
        }
        for name, dataset in sources.items():
            (folder / f"{name}.yaml").write_text(yaml.safe_dump({"dataset": dataset, **space}))

        def sweeper(what: str, command: str) -> None:
            run(what, folder, "-m", "sweeper", *command.split())

        print("| Entry point | Wall s | CPU s |\n|---|---|---|")
        run("import denoise_core", folder, "-c", "import denoise_core")
        sweeper("launch, csv: 1 backbone, 1 denoiser, 2 cells", "launch csv.yaml --out run")
        sweeper("export, csv", "export run --to export")
        run("in Python", folder, "-c", _IN_PYTHON)
        sweeper("predict, as given and clean", "predict export given.yaml --out out.csv")
        for kind in ("csv", "parquet"):
            tables = f"damaged-nodes.{kind} --edges damaged-edges.{kind}"
            sweeper(f"predict, {kind}", f"predict export {tables} --out out.csv")


def _row(what: str, wall: float, cpu: float) -> None:
    print(f"| {what} | {wall:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
