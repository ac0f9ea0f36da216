"""Pick each cell's winner on validation with pandas, and write its gain with an interval as HTML tables.

python -m benchmarks.plain.report RUN
"""

import sys
from pathlib import Path

import pandas as pd
from scipy.stats import t

CELL, METHOD = ["backbone", "x_kind", "n_x", "a_kind", "n_a"], ["trial", "edge_repair"]


def report(folder: Path) -> None:
    words = ["backbone", "denoiser", "edge_repair", "x_kind", "a_kind", "split"]
    results = pd.read_parquet(folder / "results.parquet", read_dictionary=words)
    val, test = (results[results.split == split] for split in ("val", "test"))
    means = val.groupby(CELL + METHOD, observed=True).accuracy.mean().reset_index(name="val")
    winners = means.loc[means.groupby(CELL, observed=True).val.idxmax()]
    undenoised = test.loc[
        (test.denoiser == "none") & (test.edge_repair == "none"), [*CELL, "seed", "accuracy"]
    ]
    paired = test.merge(winners).merge(undenoised, on=[*CELL, "seed"], suffixes=("", "_before"))
    paired["gain"] = paired.accuracy - paired.accuracy_before
    best = (
        paired.groupby([*CELL, *METHOD, "val"], observed=True).gain.agg(["mean", "sem", "size"]).reset_index()
    )
    best["margin"] = best["sem"] * t.ppf(0.975, best["size"] - 1)
    best.to_csv(folder / "plain.csv", index=False)
    layers = test.groupby(["backbone", "denoiser", "layer"], observed=True).accuracy.mean().unstack()
    (folder / "plain.html").write_text(layers.to_html() + best.to_html())


if __name__ == "__main__":
    report(Path(sys.argv[1]))
