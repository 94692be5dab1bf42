"""The table of X3, X4, X6 and X7, whose targets are limits and not speed-ups over a peer."""

import os
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple, TextIO

import open_windows
import subjects
from workloads import StateJob, Workload

ROW = "{:<15} {:<36} {:>10} {:>8}  {}"
SUBTASKS = 4
WALL, CPU, PAUSE = 4, 5, 9  # columns of the line that state_job prints


class Figure(NamedTuple):
    name: str
    value: float
    limit: float
    remark: str = ""


def address_of(backend: str) -> str:
    return os.environ["TIDEGATE_TEST_REDIS"] if backend == "redis" else backend


def sampler(kind: str, backend: str, size: int, subtasks: int, column: int) -> subjects.Sampler:
    """In seconds."""
    command = [subjects.prepare("state_job"), kind, address_of(backend), str(size), str(subtasks)]
    return lambda: max(float(subjects.output_of(command).split("\t")[column]), 1e-6)


def ratio(name: str, limit: float, samplers: list[subjects.Sampler], rounds: int) -> Figure:
    ours, base = subjects.take_turns(samplers, rounds)
    remark = f"{median(ours):.2f} s against {median(base):.2f} s"
    return Figure(name, median(a / b for a, b in zip(ours, base)), limit, remark)


def figures_of(job: StateJob, size: int, rounds: int) -> Iterator[Figure]:
    if job.kind == "windows":
        found = open_windows.measure(address_of(job.backend), size, job.also_unbroken)
        runs = ", ".join(f"{name} {mib:.0f}" for name, mib in found.peak_mib.items())
        most_mib = 500 if job.backend == "memory" else 400
        yield Figure("peak memory, MiB", max(found.peak_mib.values()), most_mib, runs)
        yield Figure("written for 50 more rows, MB", found.written / 1e6, 5)
    elif job.kind == "pause":
        pause = sampler("pause", job.backend, size, SUBTASKS, PAUSE)
        yield Figure("longest pause, ms", 1e3 * max(pause() for _ in range(rounds)), 20)
    elif job.kind == "hot":
        sides = [sampler("hot", each, size, SUBTASKS, WALL) for each in (job.backend, "memory")]
        yield ratio("a hot key's time over memory's", 2, sides, rounds)
    else:
        sides = [sampler("cached", job.backend, size, each, CPU) for each in (33, SUBTASKS)]
        yield ratio("CPU time of 33 subtasks over 4", 1.5, sides, rounds)


def print_table(
    workloads: list[Workload], size: int | None, rounds: int | None, table: TextIO
) -> None:
    print(ROW.format("workload", "measure", "figure", "at most", "").rstrip(), file=table)
    for workload in workloads:
        assert workload.state
        job = workload.state
        for figure in figures_of(job, size or job.size, rounds or workload.rounds):
            missed = "above target" if figure.value > figure.limit else ""
            remarks = "; ".join(filter(None, [missed, figure.remark]))
            row = ROW.format(workload.id, figure.name, f"{figure.value:,.2f}", figure.limit, remarks)
            print(row.rstrip(), file=table, flush=True)
