"""Reports each multiplying loop of the AArch64 kernels: its instructions, its spills, and its cycles under llvm-mca.

The share of the peak is the rate of the loop's multiplications over that of a loop with nothing else in it. The exit
status is 1 if any loop spills, or if a GEMM's full tile falls short of the share that a core should reach.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

TARGETS = {"cortex-a55": 0.75, "neoverse-n1": 0.9, "neoverse-v1": 0.9}
KERNEL = re.compile(
    r"kernels::(\w+)::.*?(gemm_tiles|gemm_folded|depthwise_tiles|half_tile|paired_tile|narrow_product)<(.*?)>\("
)
MULTIPLY = re.compile(r"(fmla|sdot|smlal2?|smmla) v")
SPILL = re.compile(r"(ld|st)u?[rp] [qd]\d+.*\[(sp|x29)")
BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z) .*?0x([0-9a-f]+) <")
ARITHMETIC = ("f32", "i16", "i8")
FULL_TILES = re.compile(r"gemm_tiles<\w+, 6, 4>|half_tile<2, 8>|paired_tile<6, 4>")
"""These do all but the edges of a large product."""


@dataclass(frozen=True)
class Instruction:
    address: int
    text: str


def functions(files: list[Path], llvm: str) -> Iterator[tuple[str, list[Instruction]]]:
    command = [f"llvm-objdump-{llvm}", "-dC", "--no-show-raw-insn", "--mattr=+dotprod,+fullfp16,+i8mm"]
    for block in subprocess.check_output([*command, *files], text=True).split("\n\n"):
        title, *lines = block.strip().split("\n")
        found = KERNEL.search(title.replace("(dunnock::kernels::Arithmetic)", "#"))
        if found is None or found[1] == "portable":
            continue
        arguments = re.sub(r"#(\d)", lambda number: ARITHMETIC[int(number[1])], found[3])
        arguments = re.sub(r"dunnock::kernels::\w+::\(anonymous namespace\)::", "", arguments)
        parts = (line.partition(":") for line in lines)
        code = [Instruction(int(at, 16), " ".join(text.split("//")[0].split())) for at, _, text in parts if text]
        yield f"{found[1]} {found[2]}<{arguments}>", code


def innermost_loops(code: list[Instruction]) -> Iterator[list[Instruction]]:
    """The loops that multiply and have no such loop within them."""
    places = {instruction.address: i for i, instruction in enumerate(code)}
    successors = []
    for i, instruction in enumerate(code):
        branch = BRANCH.match(instruction.text)
        ends = instruction.text.split()[0] in ("b", "br", "ret") or i + 1 == len(code)
        target = places.get(int(branch[2], 16)) if branch else None
        successors.append(([] if ends else [i + 1]) + ([] if target is None else [target]))
    predecessors: list[list[int]] = [[] for _ in code]
    for i, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(i)

    def reached(start: int, edges: list[list[int]], within: set[int]) -> set[int]:
        seen, pending = set(), [start]
        while pending:
            fresh = [i for i in edges[pending.pop()] if i in within and i not in seen]
            seen.update(fresh)
            pending += fresh
        return seen

    def shortest_turns(loop: set[int]) -> set[int]:
        """Where a compiler has given two loops one entry, this leaves the inner one."""
        turns = set()
        for start in (i for i in loop if MULTIPLY.match(code[i].text)):
            came_from: dict[int, int] = {}
            queue = [start]
            for i in queue:
                fresh = [target for target in successors[i] if target in loop and target not in came_from]
                came_from |= dict.fromkeys(fresh, i)
                queue += fresh
            turns.add(at := start)
            while (at := came_from[at]) != start:
                turns.add(at)
        return turns

    def search(within: set[int]) -> Iterator[set[int]]:
        left = {i for i in within if MULTIPLY.match(code[i].text)}
        while left:
            start = left.pop()
            if loop := reached(start, successors, within) & reached(start, predecessors, within):
                left -= loop
                entries = {i for i in loop if set(predecessors[i]) - loop} or {min(loop)}
                yield from list(search(loop - entries)) or [shortest_turns(loop)]

    for loop in sorted(search(set(range(len(code)))), key=min):
        yield [code[i] for i in sorted(loop)]


@cache
def cycles(lines: tuple[str, ...], core: str, llvm: str) -> float | None:
    """For one turn, or None if the core lacks an instruction."""
    turns = 50
    command = [f"llvm-mca-{llvm}", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={turns}", "-all-views=0"]
    done = subprocess.run(
        [*command, "-summary-view"], input="\n".join(lines), capture_output=True, text=True, check=False
    )
    total = re.search(r"Total Cycles: +(\d+)", done.stdout)
    return int(total[1]) / turns if total and "error" not in done.stderr else None


def peak_rate(multiplication: str, core: str, llvm: str) -> float | None:
    """How many of this instruction the core does in a cycle, when none waits for another."""
    count = 24
    sources = re.sub(r", v\d+", ", v0", multiplication)
    time = cycles(tuple(re.sub(r" v\d+", f" v{8 + i % count}", sources, count=1) for i in range(4 * count)), core, llvm)
    return time and 4 * count / time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="the library, not stripped, or the kernels' objects")
    parser.add_argument("--llvm", default="22", help="the version of llvm-objdump and llvm-mca (default: %(default)s)")
    parser.add_argument("--all", action="store_true", help="model every loop, and not only the widest tiles'")
    args = parser.parse_args()

    print(f"| Loop | Instructions | Multiplications | Spills | {' | '.join(TARGETS)} |")
    print("|---|" + "--:|" * (3 + len(TARGETS)))
    count, faults = 0, []
    for name, code in sorted(functions(args.files, args.llvm), key=lambda function: function[0]):
        loops = [[instruction.text for instruction in loop] for loop in innermost_loops(code)]
        hottest = max(loops, key=lambda loop: sum(bool(MULTIPLY.match(text)) for text in loop), default=None)
        for loop in loops:
            count += 1
            spills = sum(bool(SPILL.match(text)) for text in loop)
            faults += [f"{name} spills"] * (spills > 0)
            full = loop is hottest and FULL_TILES.search(name)
            if not (args.all or spills or full or (loop is hottest and re.search(r"depthwise.*, 7, 2>", name))):
                continue
            products = [text for text in loop if MULTIPLY.match(text)]
            lines = tuple(re.sub(r"0x[0-9a-f]+ <.*", ".", text) for text in loop)
            cells = []
            for core, target in TARGETS.items():
                time, peak = cycles(lines, core, args.llvm), peak_rate(products[0], core, args.llvm)
                share = time and peak and len(products) / time / peak
                cells.append(f"{time:.1f} cycles, {share:.0%}" if share else "")
                faults += [f"{name} is below {target:.0%} on {core}"] * bool(full and share and share < target)
            print(f"| `{name}` | {len(loop)} | {len(products)} | {spills} | {' | '.join(cells)} |")
    print(f"\n{count} loops were read.", *faults, sep="\n")
    return int(bool(faults) or count == 0)


if __name__ == "__main__":
    sys.exit(main())
