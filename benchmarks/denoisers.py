"""How much of the lost accuracy each denoiser and edge repair wins back, at its default settings.

    python -m benchmarks.denoisers GRAPH [--backbones gcn] [--layers 0 1] [--keep FOLDER]

Prints Markdown tables of test figures, as means over seeds. Layers and winners are picked on validation.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import denoise_core as core
from denoise_core import Cell

CLEAN = "undamaged"
FEATURE_SETS = {
    "features": [Cell(kind, level) for kind in ("corrupt", "blank") for level in range(0, 101, 20)],
    **{
        kind: [Cell(kind, level) for level in (30, 60, 90)]
        for kind in ("corrupt_uniform", "gaussian", "missing_rows")
    },
}
EDGE_SETS = {
    "rewiring": [Cell(n_a=level) for level in (30, 60, 90)],
    "corrupt_degree": [Cell(a_kind="corrupt_degree", n_a=level) for level in (30, 60, 90)],
    "blank edges": [Cell(a_kind="blank", n_a=level) for level in (30, 50, 70)],
}
SETS = {CLEAN: [Cell()], **FEATURE_SETS, **EDGE_SETS}


def measure(graph: core.Graph, args: argparse.Namespace, keep: Path, seed: int) -> Iterator[pd.DataFrame]:
    """A table per backbone, method and layer. Backbones and tables are kept, so a rerun adds what is missing."""
    damage, plans = core.Damage(graph, seed), {}
    for name in args.backbones:
        model = keep / f"{name}-{seed}.safetensors"
        if not model.exists():
            model.write_bytes(
                core.to_bytes(core.train_backbone(name, graph, core.Recipe(epochs=args.epochs), seed))
            )
        backbone = core.from_bytes(model.read_bytes(), graph.device)
        methods = [("none", 0), *((repair, 0) for repair in args.repairs if backbone.reads_edges(-1))]
        methods += [
            (d, z) for d in args.denoisers for z in args.layers if not (z and core.DENOISERS[d].input_only)
        ]
        for method, layer in methods:
            path = keep / f"{name}-{seed}-{method}-{layer}.csv"
            if not path.exists():
                sets = [
                    *(FEATURE_SETS if method not in args.repairs else []),
                    *(EDGE_SETS if method not in args.denoisers else []),
                ]
                labels, cells = zip(
                    *((label, cell) for label in (CLEAN, *sets) for cell in SETS[label]), strict=True
                )
                if method in args.repairs and method not in plans:
                    plans[method] = core.plan_repair(method, damage, cells)[1]
                denoiser = (
                    core.fit_denoiser(method, {}, backbone, graph, layer, seed)
                    if method in args.denoisers
                    else None
                )
                val, test = core.score(backbone, damage, cells, denoiser, layer, [plans.get(method)])[0].T
                pd.DataFrame({"set": labels, "cell": range(len(cells)), "val": val, "test": test}).to_csv(
                    path, index=False
                )
            yield pd.read_csv(path).assign(backbone=name, method=method, layer=layer)


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Per method and backbone: points gained when undamaged, and for each set the percent of the loss recovered."""
    means = (
        results.groupby(["backbone", "method", "set", "layer"], sort=False)[["val", "test"]]
        .mean()
        .reset_index()
    )
    plain = means[means.method == "none"].set_index(["backbone", "set"]).test
    damaged = means[means.set != CLEAN]
    best = damaged.loc[damaged.groupby(["backbone", "method", "set"], sort=False).val.idxmax()]
    rows = []
    for row in best[best.method != "none"].itertuples():
        before, clean = plain[row.backbone, row.set], plain[row.backbone, CLEAN]
        where = f" z{row.layer}" if row.layer else ""
        rows.append(
            (row.set, row.method, row.backbone, f"{100 * (row.test - before) / (clean - before):.1f}{where}")
        )
        if row.set in ("features", "rewiring"):
            kept = means.query(
                "backbone == @row.backbone and method == @row.method and layer == @row.layer and set == @CLEAN"
            )
            rows.append(
                (f"{CLEAN} (points)", row.method, row.backbone, f"{100 * (kept.test.item() - clean):+.1f}")
            )
    for (backbone, label), accuracy in plain.items():
        rows.append(
            (
                f"{CLEAN} (points)" if label == CLEAN else label,
                "none (accuracy)",
                backbone,
                f"{100 * accuracy:.1f}",
            )
        )
    table = pd.DataFrame(rows, columns=["set", "method", "backbone", "figure"])
    return table.pivot_table("figure", "method", "set", " / ".join, sort=False).replace(np.nan, "")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("graph", help="a data set's name or an .npz file")
    parser.add_argument("--data-dir")
    parser.add_argument("--backbones", nargs="+", default=["mlp", "gcn", "sage"])
    parser.add_argument("--denoisers", nargs="*", default=list(core.DENOISERS))
    parser.add_argument("--repairs", nargs="*", default=list(core.REPAIRS))
    parser.add_argument("--layers", nargs="+", type=int, default=[0, 1, 2, 3])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--keep", type=Path, help="a folder for backbones and results, to continue from")
    args = parser.parse_args()
    graph = core.load_graph(args.graph, args.data_dir).to("cuda" if torch.cuda.is_available() else "cpu")
    with tempfile.TemporaryDirectory() as scratch:
        keep = (args.keep or Path(scratch)) / f"{graph.fingerprint()[:12]}-{args.epochs}"
        keep.mkdir(parents=True, exist_ok=True)
        table = summarise(
            pd.concat(frame for seed in args.seeds for frame in measure(graph, args, keep, seed))
        )
    print(f"Each entry: {' / '.join(args.backbones)}. Layer z0 unless marked.\n")
    for row in [["method", *table.columns], ["---"] * (table.shape[1] + 1), *table.itertuples()]:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
