"""X3: the exactly_once example with millions of open windows, all in one window of time.

The example reads a stream. A row that is cut short ends the job with a checkpoint of the rows before
it, and with their windows still open. The next run reads the same rows and more.
"""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import subjects
from subjects import BenchmarkError

MORE_ROWS = 50
PRIME = 2_654_435_761  # scatters the keys
TIME = "2024-01-01T00:00:00Z"
BAD_ROW = "cut short\n"


class Figures(NamedTuple):
    peak_mib: dict[str, float]  # of each run
    written: int  # bytes, for the 50 rows


def received_by(state: str) -> int:
    """The bytes that the Redis server has been sent, if the state is on one."""
    if not state.startswith("redis://"):
        return 0
    lines = subjects.output_of(["redis-cli", "-u", state, "INFO", "stats"]).split()
    return int(dict(line.split(":") for line in lines if ":" in line)["total_net_input_bytes"])


class Job:
    def __init__(self, folder: Path, state: str, keys: int) -> None:
        self.folder = folder
        self.state = state
        self.keys = keys
        self.input = folder / "rows.csv"
        self.input.write_text("key,time,value\n")
        self.length = self.input.stat().st_size  # of the whole rows

    def add_rows(self, count: int) -> None:
        """One for each of the first `count` keys in their scattered order."""
        with self.input.open("a") as rows:
            rows.writelines(f"k{i * PRIME % self.keys:08},{TIME},1\n" for i in range(count))
        self.length = self.input.stat().st_size

    def run(self, name: str, expected: str, *flags: str, ending: str = "") -> float:
        """Runs the job `name`, whose stderr must have `expected`. Returns its peak in MiB."""
        command = [
            *(subjects.prepare("exactly_once"), "--input", "-", "--window", "1h"),
            *("--key", "key", "--time", "time", "--value", "value", "--state", self.state),
            *("--output", f"{self.folder}/{name}.csv", "--checkpoint-dir", f"{self.folder}/{name}"),
            *flags,
        ]
        with self.input.open("a") as rows:
            rows.write(ending)
        with (
            self.input.open() as rows,
            subjects.on_two_cores(),
            subprocess.Popen(command, stdin=rows, stderr=subprocess.PIPE, text=True) as program,
        ):
            assert program.stderr
            said = program.stderr.read()
            _, status, usage = os.wait4(program.pid, 0)
        os.truncate(self.input, self.length)
        if expected not in said or (status == 0) == bool(ending):
            raise BenchmarkError(f"exactly_once should have said '{expected}', and said:\n{said}")
        return usage.ru_maxrss / 1024

    def files(self, name: str) -> dict[Path, int]:
        found = (self.folder / name).rglob("*")
        return {path: path.stat().st_size for path in found if path.is_file()}

    def check_output(self, name: str) -> None:
        """Every key once and in order, with a second row in those that had one."""
        twice = {i * PRIME % self.keys for i in range(MORE_ROWS)}
        with (self.folder / f"{name}.csv").open() as output:
            next(output)
            for key in range(self.keys):
                count = 2 if key in twice else 1
                if (line := next(output, "")) != f"{TIME},k{key:08},{count},{count},1\n":
                    raise BenchmarkError(f"exactly_once gave a wrong line for key {key}: {line}")
            if next(output, ""):
                raise BenchmarkError("exactly_once gave too many lines")


def bytes_added(before: dict[Path, int], after: dict[Path, int]) -> int:
    """The new files, and the copy of the latest manifest by which a run takes the store over.

    The store removes that copy again. Manifests are numbered, so any other removal would show.
    """
    old, new = (max(path for path in each if path.match("manifest-*")) for each in (before, after))
    if int(new.name.split("-")[1]) != int(old.name.split("-")[1]) + 2:
        raise BenchmarkError(f"X3 expects one checkpoint for its 50 rows, not {old} to {new}")
    return before[old] + sum(size for path, size in after.items() if path not in before)


def measure(state: str, keys: int, also_unbroken: bool) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        job = Job(Path(scratch), state, keys)
        job.add_rows(keys)
        peaks = {"filling": job.run("job", f"line {keys + 2}", ending=BAD_ROW)}

        job.add_rows(MORE_ROWS)
        files, received = job.files("job"), received_by(state)
        last_line = f"line {keys + MORE_ROWS + 2}"
        peaks["resumed"] = job.run("job", last_line, "--checkpoint-every", "1h", ending=BAD_ROW)
        written = bytes_added(files, job.files("job")) + received_by(state) - received

        # The checkpoint covers the last of the 50 rows only if another value there is refused.
        os.truncate(job.input, job.length - len("1\n"))
        job.run("job", "different input", ending="2\n" + BAD_ROW)
        with job.input.open("r+") as rows:
            rows.seek(job.length - len("1\n"))
            rows.write("1\n")

        summary = f"windows={keys}\n"
        peaks["resumed to the end"] = job.run("job", summary)
        job.check_output("job")
        if also_unbroken:
            peaks["unbroken"] = job.run("unbroken", summary)
            job.check_output("unbroken")
    return Figures(peaks, written)
