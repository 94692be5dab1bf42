#!/usr/bin/python3
"""bench/run --tsv | bench/chart.py: draws the speed-ups as docs/speed-ups.svg.

It needs Debian's python3-matplotlib, and so runs on Debian's Python.
"""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OUTPUT = Path(__file__).resolve().parents[1] / "docs/speed-ups.svg"

# These compare tidegate with itself.
LEFT_OUT = {"P1", "X1", "X2", "X2/20ms"}
# The chart's flows, and their mean, have their state in memory.
LEFT_OUT |= {"N/sum/rocksdb", "N/q5/rocksdb", "N/q11/rocksdb", "X5"}
# These are bounds, and not choices: one has no checkpoints, and the other no failures.
PEERS_LEFT_OUT = {"floor", "bare"}

LABELS = {
    "N/sum": "A windowed sum",
    "N/q3": "q3, a join",
    "N/q4": "q4, winning bids",
    "N/q5": "q5, sliding windows",
    "N/q7": "q7, highest bids",
    "N/q8": "q8, a window join",
    "N/q11": "q11, sessions",
    "N/wait": "A flow on a 1 ms service",
    "F1": "A promise and its future",
    "F2": "A continuation, inline",
    "F3": "A continuation, queued",
    "F4/1": "A hop to a pool and back",
    "F4/1000": "Hops, 1,000 in flight",
    "F5": "when_all",
    "F6": "A coroutine call",
    "F7": "A timeout",
    "B1": "Compiling a hop",
    "Q1/1": "Queue, 1 producer",
    "Q1/2": "Queue, 2 producers",
    "Q1/5": "Queue, 5 producers",
    "Q1/5/small": "Queue, 5 small rings",
    "E1": "A record in an epoch",
    "E2/same": "Keyed state, same thread",
    "E2/other": "Keyed state, other thread",
    "E2/same/submit": "With futures, same thread",
    "E2/other/submit": "With futures, other thread",
    "O1": "Keyed calls of 1 ms",
    "O1/ready": "Keyed calls, no delay",
    "O1/strand": "The same, on Asio's strand",
    "C1/64": "Channel state, 64 B",
    "C1/32768": "Channel state, 32 KiB",
    "L1": "A 1 ms store",
    "L2": "State on Redis",
    "R1": "Job submissions",
    "K1": "Kafka, a slow handler",
    "K2": "Kafka, no delay",
    "K3": "Kafka, exactly once",
    "S1": "Download small files",
    "S1/cpu": "Their CPU time",
    "S1/stream": "Stream small files",
    "S2": "Download large files",
    "S2/stream": "Stream large files",
    "S3": "Local copy",
    "U1": "Upload small files",
    "U2": "Upload large files",
}

# A peer that is not named here goes under OTHERS, and the queries under FLOWS.
HEADINGS = {
    "asio": "Against Asio",
    "flink": "Against Flink's parts",
    "folly": "Against folly",
    "s5cmd": "Against s5cmd",
}
FLOWS = "Whole jobs against Flink"
OTHERS = "Against others"
COLUMNS = ((FLOWS, HEADINGS["flink"], OTHERS), [HEADINGS[p] for p in ("folly", "asio", "s5cmd")])
CAPTION = "The peer's time over tidegate's, on a log scale. Below 1×, tidegate is slower."

# Middle tones, which can be read on a white page and on a black one.
INK, FASTER, SLOWER = "#757b83", "#2f81d8", "#d9630e"
STYLE = {
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "tidegate",  # the same input gives the same bytes
}


class Bar(NamedTuple):
    heading: str
    label: str
    speed_up: float


def heading_of(workload: str, peer: str) -> str:
    return FLOWS if workload.startswith("N/") and peer == "flink" else HEADINGS.get(peer, OTHERS)


def read_bars(lines: Iterable[str]) -> list[Bar]:
    bars = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            workload, peer, ratio = line.strip().split("\t")
            if not 0 < (speed_up := float(ratio)) < math.inf:
                raise ValueError
        except ValueError:
            sys.exit(f"chart.py: line {number} is not a workload, a peer and a ratio above 0")
        if workload not in LEFT_OUT and peer not in PEERS_LEFT_OUT:
            label = LABELS.get(workload, workload) + ("" if peer in HEADINGS else f" ({peer})")
            bars.append(Bar(heading_of(workload, peer), label, speed_up))
    if len(flows := [bar.speed_up for bar in bars if bar.heading == FLOWS]) > 1:
        bars.append(Bar(FLOWS, "Their geometric mean", geometric_mean(flows)))
    return bars


def with_headings(bars: list[Bar], headings: Iterable[str]) -> list[Bar | str]:
    rows: list[Bar | str] = []
    for heading in headings:
        if group := [bar for bar in bars if bar.heading == heading]:
            rows += [heading, *group]
    return rows


def as_text(speed_up: float) -> str:
    """Near 1 it keeps two decimals, so that a small loss is not rounded to a draw."""
    decimals = 2 if speed_up < 2 else 1 if speed_up < 10 else 0
    return f"{speed_up:,.{decimals}f}×"


def draw_column(axes: Axes, rows: list[Bar | str]) -> None:
    axes.set_yticks(range(len(rows)), [row if isinstance(row, str) else row.label for row in rows])
    for place, (row, tick) in enumerate(zip(rows, axes.get_yticklabels())):
        if isinstance(row, str):
            tick.set_fontweight("bold")
            continue
        # A bar starts at 1, so a loss points the other way.
        colour = FASTER if row.speed_up >= 1 else SLOWER
        axes.barh(place, row.speed_up - 1, left=1, height=0.65, color=colour)
        axes.text(max(row.speed_up, 1) * 1.12, place, as_text(row.speed_up), va="center", c=colour)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.grid(axis="x", color=INK, alpha=0.25)
    axes.set_axisbelow(True)
    axes.tick_params(which="both", length=0)
    axes.set_frame_on(False)


def draw(bars: list[Bar]) -> Figure:
    columns = [rows for headings in COLUMNS if (rows := with_headings(bars, headings))]
    height = max(map(len, columns))
    ratios = [1, *(bar.speed_up for bar in bars)]
    figure = Figure(figsize=(9.5, 0.7 + 0.18 * height), layout="constrained")
    for axes, rows in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns):
        axes.set_xscale("log")
        axes.set_xlim(min(ratios) / 1.5, max(ratios) * 4)
        axes.set_ylim(height - 0.4, -0.6)
        axes.xaxis.set_major_formatter("{x:,g}×")
        axes.xaxis.set_minor_formatter("")
        draw_column(axes, rows)
    figure.supxlabel(CAPTION, size="medium")
    return figure


def main() -> None:
    if len(sys.argv) > 1 or sys.stdin.isatty():
        sys.exit(__doc__)
    if not (bars := read_bars(sys.stdin)):
        sys.exit("chart.py: there is nothing to draw; give it the output of bench/run --tsv")
    with matplotlib.rc_context(STYLE):
        draw(bars).savefig(OUTPUT, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
