"""Times Dunnock beside its peers, after checking every engine's outputs.

Each engine runs in a process of its own, and they take turns. `./dev bench export` makes the large models.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from bench import report, suite
from bench.machine import Machine
from bench.measure import Contest, Method, Row
from bench.options import BUILD, add_method, positive
from bench.process import RemoteError


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    sets = ", ".join(suite.SETS)
    add(
        "models",
        nargs="*",
        default=["suite"],
        metavar="MODEL",
        help=f"a set ({sets}), a name with wildcards, or a file",
    )
    add("--list", action="store_true", help="list the sets and their models")
    add_method(parser, threads="1,2", seconds=1.0, rounds=10)
    add("--starts", type=positive, default=3, help="new processes, to time the first result (default: %(default)s)")
    add("--data", type=Path, default=os.environ.get("DUNNOCK_TEST_DATA"), help="default: $DUNNOCK_TEST_DATA")
    add("--exported", type=Path, default=BUILD / "models", help="the large models (default: build/bench/models)")
    add("--out", type=Path, default=BUILD, help="for results.json, .md and .svg (default: build/bench)")
    args = parser.parse_args()
    try:
        args.cases = suite.select(args.models)
    except ValueError as error:
        parser.error(str(error))
    return args


def locate(case: suite.Case, args: argparse.Namespace) -> Path:
    path = Path(args.exported if case.exported else Path(args.data or ".", "models"), case.file)
    if not path.exists():
        remedy = "run `./dev bench export`" if case.exported else "set DUNNOCK_TEST_DATA as docs/testing.md says"
        raise FileNotFoundError(f"{path.name} is not there: {remedy}")
    return path.resolve()


def main() -> int:
    args = parse_arguments()
    if args.list:
        for name, cases in suite.SETS.items():
            print(f"{name}: {' '.join(case.name for case in cases)}\n")
        return 0
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would spin beside the engines'
    method = Method(args.rounds, args.seconds, args.starts, BUILD / "cache")
    for folder in (method.cache, args.out):
        folder.mkdir(parents=True, exist_ok=True)
    engines = ["dunnock", *args.peers]
    machine = Machine(method.cache)

    rows: list[Row] = []
    skipped = {}
    for case in (progress := tqdm(args.cases, unit="model", disable=None)):
        progress.set_postfix_str(case.name)
        try:
            path = locate(case, args)
            contest = Contest(case, path, method)
        except (FileNotFoundError, RemoteError) as error:
            skipped[case.name] = f"skipped: {error}"
            progress.write(f"{case.name}: {skipped[case.name]}", sys.stderr)
            continue
        for threads in args.threads:
            row = contest.hold(engines, threads)
            row.limit_seconds = machine.limit_seconds(row.work, path.stat().st_size, threads)
            rows.append(row)
            ratio = report.LATENCY.ratio(row)
            outcome = f"ratio {ratio:.2f}" if ratio else f"no ratio, Dunnock {row.engines['dunnock'].status}"
            progress.write(f"{case.name}, threads {threads}: {outcome}", sys.stderr)
    if not rows:
        return 1

    description = machine.describe(engines)
    results = {
        "machine": description,
        "summary": report.summary(rows),
        "rows": [*map(asdict, rows)],
        "skipped": skipped,
    }
    (args.out / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    tables = report.markdown(description, rows, skipped)
    (args.out / "results.md").write_text(tables)
    report.chart(description, rows, args.out / "results.svg")
    print(tables)
    print(f"Saved as results.json, results.md and results.svg in {args.out}", file=sys.stderr)
    return int(any(row.engines["dunnock"].status not in report.COUNTED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
