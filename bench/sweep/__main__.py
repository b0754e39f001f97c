"""Times single operators beside the peers, after checking every engine's outputs, to find the cliffs.

The first run is slower, since it converts each case for MNN and ncnn.
"""

import argparse
import json
import os
import sys
from contextlib import closing
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from tqdm import tqdm

from bench import options, report
from bench.machine import Machine
from bench.measure import Method, Row
from bench.sweep import others, products
from bench.sweep.heat import Heat, Processes
from bench.sweep.models import Operator

FAMILIES = products.FAMILIES | others.FAMILIES


def select(words: list[str]) -> list[tuple[str, Operator]]:
    """Each word is a family, or a case's name with optional wildcards."""
    cases = [(family, case) for family, members in FAMILIES.items() for case in members]

    def matches(word: str, family: str, case: Operator) -> bool:
        return word == family or fnmatch(case.name, word)

    for word in words:
        if not any(matches(word, *entry) for entry in cases):
            raise ValueError(f"'{word}' is not a family or a case: see --list")
    return [entry for entry in cases if any(matches(word, *entry) for word in words)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench sweep", description=__doc__)
    add = parser.add_argument
    families = ", ".join(FAMILIES)
    add("names", nargs="*", default=["*"], metavar="CASE", help=f"a family ({families}), or a name with wildcards")
    add("--list", action="store_true", help="list the families and their cases")
    options.add_method(parser, threads="1", seconds=0.03, rounds=3)
    add("--out", type=Path, default=options.BUILD, help="for sweep.json and sweep.md (default: build/bench)")
    args = parser.parse_args()
    try:
        args.cases = select(args.names)
    except ValueError as error:
        parser.error(str(error))
    return args


def main() -> int:
    args = parse_arguments()
    if args.list:
        for family, cases in FAMILIES.items():
            print(f"{family}: {' '.join(case.name for case in cases)}\n")
        return 0
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's idle threads would spin beside the engines'
    method = Method(args.rounds, args.seconds, 1, options.BUILD / "sweep")
    for folder in (method.cache, args.out):
        folder.mkdir(parents=True, exist_ok=True)
    engines = ["dunnock", *args.peers]
    description = Machine(method.cache).describe(engines)

    rows: list[Row] = []
    with closing(Processes(method.cache)) as processes:
        for family, operator in (progress := tqdm(args.cases, unit="case", disable=None)):
            progress.set_postfix_str(operator.name)
            heat = Heat(operator.case(family), operator.write(), method, processes)
            rows += [heat.hold(engines, threads) for threads in args.threads]

    results = {"machine": description, "rows": [*map(asdict, rows)]}
    (args.out / "sweep.json").write_text(json.dumps(results, indent=1) + "\n")
    tables = report.sweep_markdown(description, rows)
    (args.out / "sweep.md").write_text(tables)
    print(tables)
    print(f"Saved as sweep.json and sweep.md in {args.out}", file=sys.stderr)
    return int(any(row.engines["dunnock"].status not in report.COUNTED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
