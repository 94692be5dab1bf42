"""Measures each workload in turns with its peer, and reports the medians."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple, TextIO

import copies
import headers
import nexmark
import scale
import state
import subjects
from workloads import COMPILING_A_FLOW, INCLUDING, MEAN_TARGET, QUERIES, WORKLOADS, Workload

OWN_TABLES = {INCLUDING: headers.print_headers, COMPILING_A_FLOW: headers.print_flow}
EVERYTHING = [*WORKLOADS, *OWN_TABLES]
ROW = "{:<13} {:<14} {:>12} {:>15} {:>9} {:>7} {:>15}  {}"
HEADINGS = ("workload", "peer", "tidegate", "peer's time", "speed-up", "target", "memory")


class Comparison(NamedTuple):
    ours: float
    theirs: float = 0
    speed_up: float = 0
    way: int = 0  # which way to run the peer was the fastest
    memory: str = ""
    remarks: tuple[str, ...] = ()


def samplers_of(workload: Workload, jvms: ExitStack) -> list[subjects.Sampler]:
    """Ours, and then each way to run the peer."""
    if workload.copies:
        ways = ["s5cmd cp", "s5cmd run"] if workload.peer == "s5cmd" else [workload.peer]
        return [copies.sampler(subject, workload.copies) for subject in ["tidegate", *ways]]
    if workload.on_kafka:
        return [subjects.on_kafka(workload.id, s) for s in ["tidegate", workload.peer]]
    if workload.compiles:
        return [subjects.compilation(workload.compiles, s) for s in ["tidegate", workload.peer]]
    java = [jvms.enter_context(subjects.flink(program)) for program in workload.java]
    peers = java or [subjects.native(workload.id, workload.peer, workload.fastest)]
    return [subjects.native(workload.id, "tidegate", workload.fastest), *peers]


def in_turns(samplers: list[subjects.Sampler], rounds: int) -> Comparison:
    tidegate, first, *others = samplers
    # Ours goes second, which is next to both variants of a peer that has two.
    samples = subjects.take_turns([first, tidegate, *others], rounds)
    ours = samples.pop(1)
    theirs = min(samples, key=median)
    # A host that moves virtual CPUs changes cross-thread costs severalfold, so only neighbouring
    # samples compare: hence the median of ratios, and not the ratio of medians.
    speed_up = median(their / our for our, their in zip(ours, theirs))
    return Comparison(median(ours), median(theirs), speed_up, samples.index(theirs))


def compare_query(workload: Workload, rounds: int, arguments: argparse.Namespace) -> Comparison:
    assert workload.query
    race = nexmark.Race(workload.query, arguments.events or workload.query.events)
    remarks = []
    if workload.peer == "floor":
        result = in_turns([race.tidegate(), race.floor()], rounds)
    else:
        with ExitStack() as jvms:
            ways = race.flink(jvms, skips_slower=not arguments.both_parallelisms)
            result = in_turns([race.tidegate(), *ways.values()], rounds)
        how = "" if len(ways) > 1 else " by trial"
        remarks.append(f"parallelism {list(ways)[result.way]}{how}")
    remarks.append(f"peer's memory {race.peak_mib(workload.peer):,} MiB")
    if race.peak_mib("tidegate") >= workload.query.most_mib:
        remarks.append(f"memory not under {workload.query.most_mib} MiB")
    return result._replace(memory=f"{race.peak_mib('tidegate')} MiB", remarks=tuple(remarks))


def memory_of(workload: Workload) -> str:
    if workload.copies:
        return f"{copies.peak_mib[workload.copies]:.0f} MiB"
    if workload.compiles or workload.on_kafka:
        return "-"
    return f"{subjects.allocations_per_op(workload.id):.3f} new/op"


def compare(workload: Workload, arguments: argparse.Namespace) -> Comparison:
    rounds = arguments.rounds or workload.rounds
    if workload.query:
        return compare_query(workload, rounds, arguments)
    if workload.fastest:
        ours, theirs = map(min, subjects.take_turns(samplers_of(workload, ExitStack()), rounds))
        result = Comparison(ours, theirs, theirs / ours)
    elif workload.peer:
        with ExitStack() as jvms:
            result = in_turns(samplers_of(workload, jvms), rounds)
    else:
        sampler_for = subjects.on_kafka if workload.on_kafka else subjects.native
        (samples,) = subjects.take_turns([sampler_for(workload.id, "tidegate")], rounds)
        result = Comparison(median(samples))
    return result._replace(memory=memory_of(workload))


def in_units(ns: float) -> str:
    return "-" if not ns else f"{ns / 1e9:.2f} s" if ns >= 1e7 else f"{ns:,.1f} ns"


def table_row(workload: Workload, result: Comparison) -> str:
    missed = ["below target"] if result.speed_up < workload.target else []
    return ROW.format(
        workload.id,
        workload.peer or "-",
        in_units(result.ours),
        in_units(result.theirs),
        f"{result.speed_up:.2f}" if workload.peer else "-",
        f"{workload.target:g}" if workload.target else "-",
        result.memory,
        "; ".join([*missed, *result.remarks]),
    ).rstrip()


def mean_row(speed_ups: list[float]) -> str:
    """Of the queries against Flink. Its target is for all of them together."""
    mean = Workload("N", "flink", MEAN_TARGET if len(speed_ups) == len(QUERIES) else 0)
    remark = f"geometric mean of {len(speed_ups)} queries"
    return table_row(mean, Comparison(0, 0, geometric_mean(speed_ups), 0, "-", (remark,)))


def selected_by(name: str) -> list[Workload]:
    """F4 selects F4/1 and F4/1000; F4/1 selects itself alone."""
    found = [
        workload
        for workload in EVERYTHING
        if workload.id == name or (workload.id.startswith(f"{name}/") and not workload.only_named)
    ]
    if not found:
        known = " ".join(dict.fromkeys(workload.id for workload in EVERYTHING))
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
    parser.add_argument("--rounds", type=int, help="samples of each side (default 1 to 7)")
    parser.add_argument(
        "--events",
        type=int,
        help="for a quick try: the events of each query of N, and the keys or records of X3 to X7",
    )
    parser.add_argument(
        "--both-parallelisms",
        action="store_true",
        help="run Flink's queries in full at the parallelism that lost its trial too",
    )
    parser.add_argument("ids", metavar="ID", nargs="*", type=selected_by, help="default: all but those that take minutes")
    arguments = parser.parse_intermixed_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.events is not None and arguments.events < 1:
        parser.error("--events must be at least 1")
    if arguments.scale and (arguments.tsv or arguments.ids):
        parser.error("--scale compares with no peer, so it takes neither --tsv nor an ID")
    return arguments


def run_again_with(server: str) -> None:
    """Replaces this process by one that has a private server, unless it has that already."""
    if (mark := f"TIDEGATE_HAS_{server.upper()}") not in os.environ:
        os.environ[mark] = "1"
        script = Path(__file__).parents[2] / f".scripts/with_{server}"
        os.execv(script, [script, sys.executable, *sys.argv])


def subjects_of(workload: Workload) -> list[str]:
    """What must be installed and built for it."""
    if workload.on_kafka:
        return ["kafka_race"]
    if workload.state:
        return ["exactly_once" if workload.state.kind == "windows" else "state_job"]
    ours = ["tidegate"]
    if workload.query:
        ours = ["state_job" if workload.query.name == "uniform" else "nexmark"]
    peer = [workload.peer] if workload.peer in ("folly", "flink", "floor") else []
    return [*ours, *peer, *(["copy_files"] if workload.copies else [])]


def prepare_for(workloads: list[Workload]) -> None:
    if any(workload.peer == "s5cmd" for workload in workloads):
        run_again_with("minio")
    if any(workload.id == "L2" or workload.id.endswith("/redis") for workload in workloads):
        run_again_with("redis")
    if any(workload.on_kafka for workload in workloads):
        run_again_with("kafka")

    # Everything is built before anything is timed.
    for workload in workloads:
        for subject in subjects_of(workload):
            subjects.prepare(subject)


def print_comparisons(
    workloads: list[Workload], arguments: argparse.Namespace, table: TextIO
) -> None:
    print(ROW.format(*HEADINGS, "").rstrip(), file=table, flush=True)
    against_flink = []
    for workload in workloads:
        result = compare(workload, arguments)
        print(table_row(workload, result), file=table, flush=True)
        if arguments.tsv and workload.peer:
            print(workload.id, workload.peer, f"{result.speed_up:.2f}", sep="\t", flush=True)
        if workload.query in QUERIES and workload.peer == "flink":
            against_flink.append(result.speed_up)
    if len(against_flink) > 1:
        print(mean_row(against_flink), file=table, flush=True)


def main() -> None:
    arguments = parse_arguments()
    if arguments.scale:
        scale.print_tables(arguments.rounds or 3)
        return

    chosen = list(dict.fromkeys(workload for found in arguments.ids for workload in found))
    workloads = chosen or [workload for workload in EVERYTHING if not workload.only_named]
    table = sys.stderr if arguments.tsv else sys.stdout
    timed = [workload for workload in workloads if workload not in OWN_TABLES]
    prepare_for(timed)
    if compared := [workload for workload in timed if not workload.state]:
        print_comparisons(compared, arguments, table)
    if limited := [workload for workload in timed if workload.state]:
        state.print_table(limited, arguments.events, arguments.rounds, table)
    for workload, print_table in OWN_TABLES.items():
        if workload in workloads:
            print_table(arguments.rounds or workload.rounds, table)


if __name__ == "__main__":
    try:
        main()
    except subjects.BenchmarkError as error:
        sys.exit(f"bench/run: {error}")
