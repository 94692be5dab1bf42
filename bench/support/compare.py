"""Measures each workload in turns with its peer, and reports the medians."""

import argparse
import sys
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import NamedTuple

import subjects
from workloads import WORKLOADS, Workload

ROW = "{:<9} {:<9} {:>16} {:>17} {:>9} {:>7} {:>15}  {}"
HEADINGS = ("workload", "peer", "tidegate ns/op", "peer ns/op", "speed-up", "target")


class Comparison(NamedTuple):
    ours: float
    theirs: float
    speed_up: float


def take_turns(samplers: list[subjects.Sampler], rounds: int) -> list[list[float]]:
    """Each sampler's samples. Every other round runs backwards, so that drift favours none."""
    samples: list[list[float]] = [[] for _ in samplers]
    turns = list(zip(samplers, samples))
    for _ in range(rounds):
        for sampler, taken in turns:
            taken.append(sampler())
        turns.reverse()
    return samples


def compare(workload: Workload, rounds: int) -> Comparison:
    with ExitStack() as jvms:
        make = partial(subjects.native, workload.id)
        if workload.compiles:
            make, rounds = partial(subjects.compilation, workload.compiles), min(rounds, 3)
        peers = [jvms.enter_context(subjects.flink(program)) for program in workload.java]
        first, *others = peers or [make(workload.peer)]
        # Ours goes second, which is next to both variants of a peer that has two.
        samples = take_turns([first, make("tidegate"), *others], rounds)
    ours = samples.pop(1)
    theirs = min(samples, key=median)
    # A host that moves virtual CPUs changes cross-thread costs severalfold, so only neighbouring
    # samples compare: hence the median of ratios, and not the ratio of medians.
    speed_up = median(their / our for our, their in zip(ours, theirs))
    return Comparison(median(ours), median(theirs), speed_up)


def table_row(workload: Workload, result: Comparison) -> str:
    return ROW.format(
        workload.id,
        workload.peer,
        f"{result.ours:,.1f}",
        f"{result.theirs:,.1f}",
        f"{result.speed_up:.2f}",
        f"{workload.target:g}",
        "-" if workload.compiles else f"{subjects.allocations_per_op(workload.id):.3f}",
        "" if result.speed_up >= workload.target else "below target",
    ).rstrip()


def selected_by(name: str) -> list[Workload]:
    """F4 selects F4/1 and F4/1000; F4/1 selects itself alone."""
    found = [workload for workload in WORKLOADS if f"{workload.id}/".startswith(f"{name}/")]
    if not found:
        known = " ".join(workload.id for workload in WORKLOADS)
        raise argparse.ArgumentTypeError(f"no workload is called '{name}'; there are {known}")
    return found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--tsv", action="store_true", help="print workload, peer and speed-up")
    parser.add_argument("--rounds", type=int, default=11, help="samples of each side (default 11)")
    parser.add_argument("ids", metavar="ID", nargs="*", type=selected_by, help="default: all")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    chosen = list(dict.fromkeys(workload for found in arguments.ids for workload in found))
    workloads = chosen or WORKLOADS

    # Everything is built before anything is timed.
    for subject in ["tidegate", *sorted({"folly", "flink"} & {w.peer for w in workloads})]:
        subjects.prepare(subject)

    table = sys.stderr if arguments.tsv else sys.stdout
    print(ROW.format(*HEADINGS, "allocations/op", "").rstrip(), file=table, flush=True)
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
