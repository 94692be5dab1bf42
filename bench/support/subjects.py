"""Takes one sample, in ns/op, from a Google Benchmark or from a Flink program."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

Sampler = Callable[[], float]

SAMPLE_SECONDS = 0.1  # short, so that neighbouring samples see the machine in the same state
JVM_OPTIONS = ["-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:+UseParallelGC"]


class BenchmarkError(Exception):
    """A benchmark could not be built, did not run, or got a wrong result."""


@cache
def prepare(subject: str) -> str:
    """Installs and builds a subject, and returns where it is."""
    script = Path(__file__).with_name("prepare")
    done = subprocess.run([script, subject], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise BenchmarkError(f"could not prepare {subject}")
    return done.stdout.strip()


def run_benchmark(program: Path, name: str) -> dict[str, Any]:
    """Runs one Google Benchmark, and returns its report."""
    command = [
        str(program),
        f"--benchmark_filter=^{name}(/|$)",
        f"--benchmark_min_time={SAMPLE_SECONDS}",
        "--benchmark_format=json",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0 or not done.stdout:
        raise BenchmarkError(f"{name} did not run (status {done.returncode})\n{done.stderr}")
    reports: list[dict[str, Any]] = json.loads(done.stdout)["benchmarks"]
    if len(reports) != 1 or not reports[0]["name"].endswith("/real_time"):
        raise BenchmarkError(f"{name} must be one benchmark, with UseRealTime()")
    if not {"items_per_second", "allocations_per_op"} <= reports[0].keys():
        raise BenchmarkError(f"{name} must be timed by bench::measure")
    return reports[0]


def native(workload: str, subject: str) -> Sampler:
    """Any C++ subject but folly is part of tidegate's own program."""
    owner = "folly" if subject == "folly" else "tidegate"
    program = Path(prepare(owner), f"{owner}_bench")
    return lambda: 1e9 / float(run_benchmark(program, f"{workload}/{subject}")["items_per_second"])


def allocations_per_op(workload: str) -> float:
    program = Path(prepare("tidegate"), "tidegate_allocations")
    return float(run_benchmark(program, f"{workload}/tidegate")["allocations_per_op"])


@contextmanager
def flink(program: str) -> Iterator[Sampler]:
    """Keeps a warm JVM, which sleeps between samples. Rounds.java is the other side."""
    command = ["java", *JVM_OPTIONS, "-cp", prepare("flink"), *program.split()]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True) as jvm,
    ):

        def answer() -> str:
            assert jvm.stdout
            if line := jvm.stdout.readline():
                return str(line)
            log.seek(0)
            raise BenchmarkError(f"{program} stopped\n{log.read()}")

        def sample() -> float:
            print(file=jvm.stdin, flush=True)
            return float(answer())

        if (greeting := answer()) != "ready\n":
            raise BenchmarkError(f"{program} did not start\n{greeting}")
        yield sample
