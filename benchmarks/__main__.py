"""Time the project against a plain PyTorch and PyG script. See docs/speed.md."""

import argparse
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import denoise_core as core
from benchmarks.bench import Bench, Case
from benchmarks.cases import FOR_A_GPU, ON_ANY_GRAPH, ON_THEIR_OWN_DATA
from benchmarks.graphs import SHAPES, default_device, generate
from benchmarks.timing import Result

CASES = ON_ANY_GRAPH | ON_THEIR_OWN_DATA | FOR_A_GPU


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    groups = ", ".join(dict.fromkeys(name.partition("/")[0] for name in CASES))
    parser.add_argument(
        "--only", metavar="NAME", nargs="+", action="extend", help=f"cases or groups: {groups}"
    )
    parser.add_argument(
        "--data",
        metavar="FILE",
        default="citations",
        help=f"an .npz file, a data set's name, or a made-up graph: {', '.join(SHAPES)} (default: %(default)s)",
    )
    parser.add_argument("--data-dir", metavar="DIR", help="where a named data set is kept")
    parser.add_argument("--json", metavar="OUT", type=Path, help="write a list of {name, ours_s, baseline_s}")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="change each launch")
    args = parser.parse_args()
    rows: list[dict[str, object]] = []

    def save() -> None:
        if args.json:
            args.json.parent.mkdir(parents=True, exist_ok=True)
            args.json.write_text(json.dumps(rows, indent=1) + "\n")

    try:
        cases = dict(_chosen(args.only))
        graph = (
            generate(SHAPES[args.data]) if args.data in SHAPES else core.load_graph(args.data, args.data_dir)
        )
        save()
    except (core.InputError, OSError) as error:
        parser.error(str(error))
    print(f"{graph.describe()}; on {default_device()}\n")
    print("| Case | Ours, s | Baseline, s | Ratio | Note |\n|---|---|---|---|---|")
    disagreeing = []
    warnings.filterwarnings("ignore", "Sparse ")  # Torch announces that CSR is in beta.
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(graph.to(default_device()), Path(scratch), tuple(args.set))
        for name, case in cases.items():
            result = case(bench)
            print(_line(name, result), flush=True)
            rows.append({"name": name, "ours_s": result.ours_s, "baseline_s": result.baseline_s})
            save()
            disagreeing += [] if result.agrees else [name]
    if disagreeing:
        print(f"error: the two sides disagree in {', '.join(disagreeing)}", file=sys.stderr)
    return int(bool(disagreeing))


def _chosen(wanted: list[str] | None) -> Iterator[tuple[str, Case]]:
    if wanted is None:
        yield from (CASES if default_device().type == "cuda" else ON_ANY_GRAPH | ON_THEIR_OWN_DATA).items()
    for start in wanted or ():
        found = [pair for pair in CASES.items() if f"{pair[0]}/".startswith(f"{start.lower().strip('/')}/")]
        if not found:
            raise core.InputError(f"Unknown case '{start}'. Allowed: {', '.join(CASES)}.")
        yield from found


def _line(name: str, result: Result) -> str:
    seconds = " | ".join(f"{s:.0f}" if s >= 100 else f"{s:.3g}" for s in (result.ours_s, result.baseline_s))
    return f"| `{name}` | {seconds} | {result.baseline_s / result.ours_s:.2f} | {result.note} |"


if __name__ == "__main__":
    sys.exit(main())
