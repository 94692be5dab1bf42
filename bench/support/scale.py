"""The tables of bench/run --scale, in which tidegate has no peer."""

from pathlib import Path
from statistics import median

import subjects
from workloads import PARTS, PROBES

PROBE_ROW = "{:<52} {:>14}"
PART_ROW = "{:<20} {:>8} {:>11} {:>11} {:>6} {:>12} {:>11} {:>6}"
PART_HEADINGS = ("part", "items", "ns/item", "at 10x", "ratio", "bytes/item", "at 10x", "ratio")


def program(name: str) -> Path:
    return Path(subjects.prepare("tidegate"), name)


def print_probes() -> None:
    for name, figures in PROBES.items():
        report = subjects.run_benchmark(program("tidegate_bench"), name)
        report["mean"] = 1e9 / report["items_per_second"]
        for counter, meaning in figures.items():
            print(PROBE_ROW.format(meaning, f"{report[counter]:,.1f} ns"), flush=True)


def with_ratio(usual: float, tenfold: float) -> tuple[str, str, str]:
    return f"{usual:,.0f}", f"{tenfold:,.0f}", f"{tenfold / usual:.2f}"


def part_row(part: str, rounds: int) -> str:
    sizes = ("1", "10")
    samplers = [subjects.native(f"scale/{part}", size) for size in sizes]
    times = [median(samples) for samples in subjects.take_turns(samplers, rounds)]
    # One round, so that no earlier one has left blocks in the node pool.
    counted = [
        subjects.run_benchmark(program("tidegate_allocations"), f"scale/{part}/{size}", seconds=0)
        for size in sizes
    ]
    peaks = [report["peak_bytes"] / report["items"] for report in counted]
    items = f"{counted[0]['items']:,.0f}"
    return PART_ROW.format(part, items, *with_ratio(*times), *with_ratio(*peaks))


def print_tables(rounds: int) -> None:
    print_probes()
    print()
    print(PART_ROW.format(*PART_HEADINGS))
    for part in PARTS:
        print(part_row(part, rounds), flush=True)
