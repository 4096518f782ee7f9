"""Prints results as Markdown, with the hardware and versions that produced them."""

from __future__ import annotations

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")
    print(flush=True)


def draw_bars(path: Path, title: str, figures: Mapping[str, float]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure((6.4, 2.2), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(figures), list(figures.values()), color=["#2563eb"] + ["#9ca3af"] * (len(figures) - 1))
    axes.bar_label(bars, fmt="%.1f", padding=3)
    axes.set(xscale="log", title=f"{title} (log scale)", xlim=(0.5, 3 * max(figures.values())))
    axes.invert_yaxis()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Creator": None, "Date": None})


def print_environment(*packages: str) -> None:
    print(f"{_processor()}, {os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in ("atom-memory", *packages)), end="\n\n", flush=True)


def _processor() -> str:
    # On Linux, platform.processor() gives at most the architecture.
    lines = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
