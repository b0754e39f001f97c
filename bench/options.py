"""The command-line options that the benchmarks share."""

import argparse
from pathlib import Path

from bench.engines import PEERS

BUILD = Path(__file__).resolve().parent.parent / "build" / "bench"


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def counts(word: str) -> list[int]:
    return [positive(part) for part in word.split(",")]


def peers(word: str) -> list[str]:
    names = [name for name in word.split(",") if name]
    if unknown := ", ".join(sorted(set(names) - set(PEERS))):
        raise argparse.ArgumentTypeError(f"there is no peer {unknown}: choose among {', '.join(PEERS)}")
    return names


def add_method(parser: argparse.ArgumentParser, *, threads: str, seconds: float, rounds: int) -> None:
    """Who is timed and for how long, with these defaults."""
    add, default = parser.add_argument, "default: %(default)s"
    add("--peers", type=peers, default=",".join(PEERS), help=default)
    add("--threads", type=counts, default=threads, help=default)
    add("--seconds", type=float, default=seconds, help=f"for each engine, model and thread count ({default})")
    add("--rounds", type=positive, default=rounds, help=f"the turns that this time is split into ({default})")
