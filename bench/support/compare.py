"""Measures each workload in turns with its peer, and reports the medians."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

import copies
import scale
import subjects
from workloads import WORKLOADS, Workload

ROW = "{:<9} {:<14} {:>12} {:>15} {:>9} {:>7} {:>15}  {}"
HEADINGS = ("workload", "peer", "tidegate", "peer's time", "speed-up", "target", "memory")


class Comparison(NamedTuple):
    ours: float
    theirs: float
    speed_up: float


def samplers_of(workload: Workload, jvms: ExitStack) -> list[subjects.Sampler]:
    """Ours, and then each way to run the peer."""
    if workload.copies:
        ways = ["s5cmd cp", "s5cmd run"] if workload.peer == "s5cmd" else [workload.peer]
        return [copies.sampler(subject, workload.copies) for subject in ["tidegate", *ways]]
    if workload.compiles:
        return [subjects.compilation(workload.compiles, s) for s in ["tidegate", workload.peer]]
    java = [jvms.enter_context(subjects.flink(program)) for program in workload.java]
    peers = java or [subjects.native(workload.id, workload.peer)]
    return [subjects.native(workload.id, "tidegate"), *peers]


def compare(workload: Workload, rounds: int | None) -> Comparison:
    rounds = rounds or (3 if workload.compiles or workload.copies else 11)
    with ExitStack() as jvms:
        tidegate, first, *others = samplers_of(workload, jvms)
        # Ours goes second, which is next to both variants of a peer that has two.
        samples = subjects.take_turns([first, tidegate, *others], rounds)
    ours = samples.pop(1)
    theirs = min(samples, key=median)
    # A host that moves virtual CPUs changes cross-thread costs severalfold, so only neighbouring
    # samples compare: hence the median of ratios, and not the ratio of medians.
    speed_up = median(their / our for our, their in zip(ours, theirs))
    return Comparison(median(ours), median(theirs), speed_up)


def in_units(ns: float) -> str:
    return f"{ns / 1e9:.2f} s" if ns >= 1e7 else f"{ns:,.1f} ns"


def memory_of(workload: Workload) -> str:
    if workload.copies:
        return f"{copies.peak_mib[workload.copies]:.0f} MiB"
    return "-" if workload.compiles else f"{subjects.allocations_per_op(workload.id):.3f} new/op"


def table_row(workload: Workload, result: Comparison) -> str:
    return ROW.format(
        workload.id,
        workload.peer,
        in_units(result.ours),
        in_units(result.theirs),
        f"{result.speed_up:.2f}",
        f"{workload.target:g}" if workload.target else "-",
        memory_of(workload),
        "" if result.speed_up >= workload.target else "below target",
    ).rstrip()


def selected_by(name: str) -> list[Workload]:
    """F4 selects F4/1 and F4/1000; F4/1 selects itself alone."""
    found = [workload for workload in WORKLOADS if f"{workload.id}/".startswith(f"{name}/")]
    if not found:
        known = " ".join(dict.fromkeys(workload.id for workload in WORKLOADS))
        raise argparse.ArgumentTypeError(f"no workload is called '{name}'; there are {known}")
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--tsv", action="store_true", help="print workload, peer and speed-up")
    parser.add_argument(
        "--scale",
        action="store_true",
        help="instead, measure the machine's floors, a hop, idle CPU and each part at two sizes",
    )
    parser.add_argument("--rounds", type=int, help="samples of each side (default 11, or 3)")
    parser.add_argument("ids", metavar="ID", nargs="*", type=selected_by, help="default: all")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.scale and (arguments.tsv or arguments.ids):
        parser.error("--scale compares with no peer, so it takes neither --tsv nor an ID")
    return arguments


def run_again_with(server: str) -> None:
    """Replaces this process by one that has a private server, unless it has that already."""
    if (mark := f"TIDEGATE_HAS_{server.upper()}") not in os.environ:
        os.environ[mark] = "1"
        script = Path(__file__).parents[2] / f".scripts/with_{server}"
        os.execv(script, [script, sys.executable, *sys.argv])


def main() -> None:
    arguments = parse_arguments()
    if arguments.scale:
        scale.print_tables(arguments.rounds or 3)
        return

    chosen = list(dict.fromkeys(workload for found in arguments.ids for workload in found))
    workloads = chosen or WORKLOADS

    if any(workload.peer == "s5cmd" for workload in workloads):
        run_again_with("minio")
    if any(workload.id == "L2" for workload in workloads):
        run_again_with("redis")

    # Everything is built before anything is timed.
    for subject in ["tidegate", *sorted({"folly", "flink"} & {w.peer for w in workloads})]:
        subjects.prepare(subject)
    if any(workload.copies for workload in workloads):
        subjects.prepare("copy_files")

    table = sys.stderr if arguments.tsv else sys.stdout
    print(ROW.format(*HEADINGS, "").rstrip(), file=table, flush=True)
    for workload in workloads:
        result = compare(workload, arguments.rounds)
        print(table_row(workload, result), file=table, flush=True)
        if arguments.tsv:
            print(workload.id, workload.peer, f"{result.speed_up:.2f}", sep="\t", flush=True)


if __name__ == "__main__":
    try:
        main()
    except subjects.BenchmarkError as error:
        sys.exit(f"bench/run: {error}")
