"""Takes one sample, in ns/op, from a Google Benchmark, a Flink program or the compiler."""

import json
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

Sampler = Callable[[], float]

CORES = 2
SAMPLE_SECONDS = 0.1  # short, so that neighbouring samples see the machine in the same state
JVM_OPTIONS = ["-Xms2g", "-Xmx2g", "-XX:+AlwaysPreTouch", "-XX:+UseParallelGC"]


class BenchmarkError(Exception):
    """A benchmark could not be built, did not run, or got a wrong result."""


def take_turns(samplers: list[Sampler], rounds: int) -> list[list[float]]:
    """Each sampler's samples. Every other round runs backwards, so that drift favours none."""
    samples: list[list[float]] = [[] for _ in samplers]
    turns = list(zip(samplers, samples))
    for _ in range(rounds):
        for sampler, taken in turns:
            taken.append(sampler())
        turns.reverse()
    return samples


@cache
def prepare(subject: str) -> str:
    """Installs and builds a subject, and returns where it is."""
    script = Path(__file__).with_name("prepare")
    done = subprocess.run([script, subject], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise BenchmarkError(f"could not prepare {subject}")
    return done.stdout.strip()


@contextmanager
def on_two_cores() -> Iterator[None]:
    """The programs that start meanwhile inherit this."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:CORES])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def output_of(command: list[str]) -> str:
    with on_two_cores():
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise BenchmarkError(f"this failed: {shlex.join(command)}")
    return done.stdout


def run_benchmark(program: Path, name: str, seconds: float = SAMPLE_SECONDS) -> dict[str, Any]:
    """Runs one Google Benchmark, and returns its report."""
    command = [
        str(program),
        f"--benchmark_filter=^{name}(/|$)",
        f"--benchmark_min_time={seconds}",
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


def native(workload: str, subject: str, fastest: bool = False) -> Sampler:
    """Any C++ subject but folly is part of tidegate's own program."""
    owner = "folly" if subject == "folly" else "tidegate"
    program = Path(prepare(owner), f"{owner}_bench")

    def sample() -> float:
        report = run_benchmark(program, f"{workload}/{subject}")
        return float(report["fastest_ns"] if fastest else 1e9 / report["items_per_second"])

    return sample


def on_kafka(workload: str, subject: str) -> Sampler:
    """Each sample is a process of its own, on the broker of with_kafka."""

    def sample() -> float:
        command = [prepare("kafka_race"), workload, subject]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise BenchmarkError(f"{workload}/{subject} did not run\n{done.stderr}")
        return float(done.stdout)

    return sample


def compilation(folder: str, subject: str) -> Sampler:
    """Times the compiler on one file, then links and runs the program to check it."""
    root = Path(__file__).parents[2]
    compiler = [os.environ.get("CXX", "g++"), "-std=c++20", "-O2", "-DNDEBUG", "-pthread"]
    include, link = [f"-I{root}/include"], []
    if subject == "folly":
        prefix = prepare("folly-prefix")
        include = ["-DGLOG_USE_GLOG_EXPORT", "-isystem", f"{prefix}/include"]
        link = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lfolly", "-lglog", "-lfmt"]

    def run(*command: str) -> None:
        if subprocess.run(command, check=False).returncode != 0:
            raise BenchmarkError(f"this failed: {shlex.join(command)}")

    def sample() -> float:
        with tempfile.TemporaryDirectory() as scratch:
            source, program = f"{root}/bench/{folder}/with_{subject}.cpp", f"{scratch}/program"
            start = time.perf_counter_ns()
            run(*compiler, *include, "-c", source, "-o", f"{program}.o")
            elapsed = time.perf_counter_ns() - start
            run(*compiler, f"{program}.o", *link, "-o", program)
            run(program)
        return elapsed

    return sample


def allocations_per_op(workload: str) -> float:
    program = Path(prepare("tidegate"), "tidegate_allocations")
    return float(run_benchmark(program, f"{workload}/tidegate")["allocations_per_op"])


@contextmanager
def jvm(program: str, options: list[str]) -> Iterator[Callable[[str], str]]:
    """Keeps a warm JVM, which answers a line with a line and sleeps in between."""
    command = ["java", *options, "-cp", prepare("flink"), *program.split()]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True) as process,
    ):

        def answer() -> str:
            assert process.stdout
            if line := process.stdout.readline():
                return str(line)
            log.seek(0)
            raise BenchmarkError(f"{program} stopped\n{log.read()}")

        def ask(request: str) -> str:
            print(request, file=process.stdin, flush=True)
            return answer()

        if (greeting := answer()) != "ready\n":
            raise BenchmarkError(f"{program} did not start\n{greeting}")
        yield ask


@contextmanager
def flink(program: str) -> Iterator[Sampler]:
    """Rounds.java is the other side."""
    with jvm(program, JVM_OPTIONS) as ask:
        yield lambda: float(ask(""))
