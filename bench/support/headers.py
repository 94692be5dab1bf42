"""B2 and B3: what it costs to include a header, and to compile a small flow, in units."""

import os
import resource
import shlex
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple, TextIO

import subjects
from workloads import FLOW_TARGETS, HEADERS, STANDARD_HEADERS

ROW = "{:<38} {:>9} {:>7} {:>7} {:>13}  {}"
ROOT = Path(__file__).resolve().parents[2]
COMPILER = [os.environ.get("CXX", "g++"), "-std=c++20", "-O0", f"-I{ROOT}/include"]
SEPARATELY = ("-DTIDEGATE_SEPARATE_COMPILATION",)
FLOW = ROOT / "bench/flow/two_stages.cpp"
FLOW_OUTPUT = "0,a/y,2\n0,b/x,1\n60000,a/x,1\n"


class Compilation(NamedTuple):
    name: str
    source: Path
    output: Path
    target: float = 0
    flags: tuple[str, ...] = ()

    def sample(self) -> float:
        """Gives the compiler's CPU time in seconds."""
        before = cpu_seconds_of_children()
        run([*COMPILER, *self.flags, "-c", self.source, "-o", self.output])
        return cpu_seconds_of_children() - before

    def bytes_of_code(self) -> int:
        sections = subprocess.check_output(["size", "-A", self.output], text=True).splitlines()
        return sum(int(line.split()[1]) for line in sections if line.startswith(".text"))


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: list[str | Path], folder: Path | None = None) -> None:
    if subprocess.run(command, cwd=folder, check=False).returncode != 0:
        raise subjects.BenchmarkError(f"this failed: {shlex.join(map(str, command))}")


def including(name: str, headers: tuple[str, ...], target: float, scratch: Path) -> Compilation:
    """A program whose main is empty."""
    source = scratch / f"{name}.cpp"
    source.write_text("".join(f"#include <{header}>\n" for header in headers) + "int main() {}\n")
    return Compilation(name, source, scratch / f"{name}.o", target)


def print_table(
    title: str, compilations: list[Compilation], rounds: int, scratch: Path, out: TextIO
) -> None:
    unit = including("the unit", STANDARD_HEADERS, 0, scratch)
    rows = [unit, *compilations]
    # The unit is short and divides every figure, so each of its samples is the median of three.
    samplers = [lambda: median(unit.sample() for _ in range(3)), *(c.sample for c in compilations)]
    samples = subjects.take_turns(samplers, rounds)

    print(ROW.format(title, "CPU time", "units", "target", "bytes of code", "").rstrip(), file=out)
    for each, times in zip(rows, samples):
        units = median(ours / theirs for ours, theirs in zip(times, samples[0]))
        row = ROW.format(
            each.name,
            f"{median(times):.2f} s",
            f"{units:.2f}",
            f"{each.target:g}" if each.target else "-",
            f"{each.bytes_of_code() - unit.bytes_of_code():,}",
            "above target" if 0 < each.target < units else "",
        )
        print(row.rstrip(), file=out, flush=True)


def print_headers(rounds: int, out: TextIO) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print_table("B2", [including(*each, scratch) for each in HEADERS], rounds, scratch, out)


def check_flow(parts: list[Compilation], scratch: Path) -> None:
    """Links the program, runs it and reads its output."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    run([*COMPILER, "-pthread", *(each.output for each in parts), "-o", folder / "flow"])
    run([folder / "flow"], folder)
    if (folder / "busiest.csv").read_text() != FLOW_OUTPUT:
        raise subjects.BenchmarkError(f"{parts[0].name} gave a wrong result")


def print_flow(rounds: int, out: TextIO) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        alone = Compilation("a flow, header-only", FLOW, scratch / "alone.o", FLOW_TARGETS[0])
        apart = Compilation(
            "a flow, with the engine apart", FLOW, scratch / "apart.o", FLOW_TARGETS[1], SEPARATELY
        )
        source = ROOT / "include/tidegate/flow/engine.cpp"
        engine = Compilation("the engine", source, scratch / "engine.o", 0, SEPARATELY)
        print_table("B3", [alone, apart, engine], rounds, scratch, out)
        check_flow([alone], scratch)
        check_flow([apart, engine], scratch)
