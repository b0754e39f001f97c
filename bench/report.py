"""The results as Markdown tables and as a chart."""

from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.engines import ENGINES
from bench.measure import Result, Row

COUNTED = ("ok", "inexact")


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


@dataclass(frozen=True)
class Measure:
    title: str
    attribute: str
    show: Callable[[float], str]

    def of(self, result: Result) -> float | None:
        value: float | None = getattr(result, self.attribute)
        return value

    def ratio(self, row: Row) -> float | None:
        """The best peer's figure over Dunnock's, so that above 1 is a win. Wrong results do not count."""
        figures = {name: self.of(result) for name, result in row.engines.items() if result.status in COUNTED}
        ours = figures.pop("dunnock", None)
        best = min((figure for figure in figures.values() if figure), default=None)
        return best / ours if best and ours else None


LATENCY = Measure("Latency", "latency_seconds", _duration)
MEASURES = (
    LATENCY,
    Measure("Time to first result", "first_result_seconds", _duration),
    Measure("Peak memory beyond the weights", "extra_memory_bytes", lambda size: f"{size / 2**20:.1f} MiB"),
)


def _sections(rows: list[Row]) -> list[tuple[str, list[Row]]]:
    """The rows that share a geometric mean."""

    def key(row: Row) -> tuple[bool, int]:
        return row.group == "held-out", row.threads

    return [
        (f"{threads} thread{'s' * (threads > 1)}{', held-out models' * held_out}", list(section))
        for (held_out, threads), section in groupby(sorted(rows, key=key), key)
    ]


def _mean(measure: Measure, rows: list[Row]) -> float | None:
    ratios = [ratio for ratio in map(measure.ratio, rows) if ratio]
    return geometric_mean(ratios) if ratios else None


def summary(rows: list[Row]) -> dict[str, dict[str, float | None]]:
    return {title: {m.attribute: _mean(m, section) for m in MEASURES} for title, section in _sections(rows)}


def _cell(measure: Measure, result: Result | None) -> str:
    if result is None:
        return ""
    value = measure.of(result)
    if value is None:
        return result.status
    return measure.show(value) + ("" if result.status == "ok" else f" ({result.status})")


def grid(lines: list[list[str]]) -> list[str]:
    """A Markdown table, whose first line is its head."""
    lines = [line + [""] * (len(lines[0]) - len(line)) for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    return [f"| {' | '.join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])} |" for line in lines]


def _number(ratio: float | None) -> str:
    return f"{ratio:.2f}" if ratio else ""


def _table(measure: Measure, rows: list[Row]) -> list[str]:
    has_shares = measure is LATENCY and any(row.limit_seconds for row in rows)

    def share(row: Row) -> list[str]:
        latency = row.engines["dunnock"].latency_seconds
        return [f"{row.limit_seconds / latency:.0%}"] if has_shares and latency and row.limit_seconds else []

    names = [name for name in ENGINES if any(name in row.engines for row in rows)]
    lines = [["Model", *(ENGINES[name].title for name in names), "Ratio", *["Share of limit"] * has_shares]]
    for row in rows:
        cells = [_cell(measure, row.engines.get(name)) for name in names]
        lines.append([row.model, *cells, _number(measure.ratio(row)), *share(row)])
    counted = sum(measure.ratio(row) is not None for row in rows)
    return grid([*lines, [f"Geometric mean of {counted}", *[""] * len(names), _number(_mean(measure, rows))]])


def peaks(machine: dict[str, Any]) -> str:
    rates = (machine[f"{kind}_macs_per_second"] / 1e9 for kind in ("float32", "int8"))
    return "One core's measured peak is {:.0f} GMAC/s in float32 and {:.0f} in int8.".format(*rates)


def _preface(machine: dict[str, Any]) -> list[str]:
    versions = ", ".join(f"{ENGINES[name].title} {version}" for name, version in machine["versions"].items())
    return [
        f"{machine['cpu']}, {machine['cores']} cores. {versions}.",
        peaks(machine),
        "A ratio is the best peer's figure over Dunnock's. An inexact result counts, and a wrong one does not.",
    ]


def _notes(rows: list[Row], engines: Container[str], others: dict[str, str]) -> list[str]:
    notes = {
        f"{row.model}, {ENGINES[name].title}": f"{result.status}: {result.note[:200]}"
        for row in rows
        for name, result in row.engines.items()
        if result.status != "ok" and name in engines
    } | others
    return ["", "## Notes", "", *(f"- {subject}: {note}" for subject, note in notes.items())] if notes else []


def markdown(machine: dict[str, Any], rows: list[Row], skipped: dict[str, str]) -> str:
    lines = _preface(machine)
    for measure in MEASURES:
        for title, section in _sections(rows):
            lines += ["", f"## {measure.title}, {title}", "", *_table(measure, section)]
    return "\n".join(lines + _notes(rows, ENGINES, skipped)) + "\n"


def sweep_markdown(machine: dict[str, Any], rows: list[Row]) -> str:
    """The cases from the worst to the best, and then each family's mean."""

    def tally(name: str, members: list[Row]) -> list[str]:
        ratios = [ratio for ratio in map(LATENCY.ratio, members) if ratio]
        lost = sum(ratio < 1 for ratio in ratios)
        return [name, str(len(members)), _number(_mean(LATENCY, members)), str(lost), _number(min(ratios, default=0))]

    lines = _preface(machine)
    for title, section in _sections(rows):
        ranked = sorted(section, key=lambda row: LATENCY.ratio(row) or 0)
        families = [tally(family, list(members)) for family, members in groupby(section, lambda row: row.group)]
        head = ["Family", "Cases", "Geometric mean", "Lost", "Worst"]
        lines += ["", f"## Operators, {title}", "", *_table(LATENCY, ranked)]
        lines += ["", *grid([head, *families, tally("All", section)])]
    return "\n".join(lines + _notes(rows, ["dunnock"], {})) + "\n"


def chart(machine: dict[str, Any], rows: list[Row], path: Path) -> None:
    """One panel for each measure, with a bar for each model and thread count."""
    from matplotlib.figure import Figure  # noqa: PLC0415  # slow to import, and the engines' processes do not need it

    models = list(dict.fromkeys(row.model for row in rows))
    counts = sorted({row.threads for row in rows})
    height = 0.8 / len(counts)
    figure = Figure((12, 1.8 + 0.16 * (len(counts) + 0.6) * len(models)), layout="constrained")
    panels = figure.subplots(1, len(MEASURES), sharey=True)
    for panel, measure in zip(panels, MEASURES, strict=True):
        for i, threads in enumerate(counts):
            ratios = {row.model: measure.ratio(row) or 0 for row in rows if row.threads == threads}
            places = [models.index(model) - 0.4 + (i + 0.5) * height for model in ratios]
            bars = panel.barh(places, list(ratios.values()), height, label=f"{threads} thread{'s' * (threads > 1)}")
            panel.bar_label(bars, [f"{ratio:.2f}" if ratio else "" for ratio in ratios.values()], padding=2, size=7)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.margins(x=0.12)
        panel.set(title=measure.title, xlabel="best peer / Dunnock")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(models)), models, size=8)
    panels[0].set_ylim(len(models) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(counts), frameon=False)
    figure.suptitle(f"Dunnock against each model's best peer, on {machine['cpu']}. Above 1 is a win.")
    figure.savefig(path)
