"""Runs clang-tidy on a build's sources, except those that passed before and have not changed.

A source is one of CMake's batches, or a file that is compiled alone. It is known by its preprocessed text, so a change
to a header is a change to all that include it, and clones in other folders share the cache.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("bench", "cli", "include", "python", "src", "tests", "tools")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dunnock" / "tidy"
GCC_ONLY = ("-fsched-pressure",)


def is_ours(entry: dict[str, str]) -> bool:
    return entry["file"].endswith((".cpp", ".cxx")) and not re.search(r"/(gtest|nanobind[\w-]*)\.dir/", entry["output"])


def compiler_and_flags(entry: dict[str, str]) -> tuple[str, list[str]]:
    """A compile command, without its input and output."""
    compiler, *flags = shlex.split(entry["command"])
    output = flags.index("-o")
    del flags[output : output + 2]
    return compiler, [flag for flag in flags if flag not in ("-c", entry["file"])]


def passes(entry: dict[str, str], clang_tidy: str, version: bytes) -> bool:
    compiler, flags = compiler_and_flags(entry)
    source, folder = entry["file"], entry["directory"]
    text = subprocess.run([compiler, *flags, "-E", "-P", "-C", source], cwd=folder, capture_output=True, check=True)
    configurations = [ROOT / parent / ".clang-tidy" for parent in reversed(Path(source).relative_to(ROOT).parents)]
    settings = version + b"".join(file.read_bytes() for file in configurations if file.exists())
    contents = settings + Path(source).read_bytes() + text.stdout.replace(bytes(ROOT), b"")
    receipt = CACHE / hashlib.sha256(contents).hexdigest()
    if receipt.exists():
        return True
    headers = f"--header-filter=^{ROOT}/({'|'.join(FOLDERS)})/"
    command = [clang_tidy, "--quiet", headers, source, "--", *(x for x in flags if x not in GCC_ONLY), "-w"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        receipt.touch()
    print(f"clang-tidy {Path(source).relative_to(ROOT)}", flush=True)
    print(result.stdout or (result.stderr if result.returncode else ""), end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("parts", nargs="*", help="check only the sources with one of these in their paths")
    parser.add_argument("--clang-tidy", default="clang-tidy-22")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()

    # A kernel is compiled once for each instruction set, and checked for the last.
    entries = {
        entry["file"]: entry
        for entry in json.loads((args.build / "compile_commands.json").read_text())
        if is_ours(entry) and any(part in entry["file"] for part in args.parts or [""])
    }
    version = subprocess.run([args.clang_tidy, "--version"], capture_output=True, check=True).stdout.split(b"Host")[0]
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda entry: passes(entry, args.clang_tidy, version), entries.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources pass")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
