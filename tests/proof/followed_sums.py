"""Jobs of exactly_once that follow a growing file, and the check of what they wrote."""
import os
import random
import subprocess
import time
from functools import cache
from pathlib import Path

from sensor_streams import COLUMNS, MARCH_2024_MS, REFERENCE

DEADLINE_SECONDS = 180  # reached only by a program that hangs


class Failure(Exception):
    """A job has broken a promise."""


class GrowingInput:
    """A row for each second of event time, out of order and sometimes late. Sensors come and go,
    so a job that remembered every key would grow. A few thousand windows are open at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows, self.chance = path, 0, random.Random(1)
        path.write_text("sensor,time,reading\n")

    def grow_to(self, rows: int) -> None:
        with self.path.open("a") as file:
            for row in range(self.rows, rows):
                sensor = row // 10 + self.chance.randrange(3000)
                delay = self.chance.randrange(9000 if row % 50 == 0 else 1200)
                moment = MARCH_2024_MS + 1000 * (row - delay)
                file.write(f"sensor {sensor},{moment},{self.chance.uniform(-1, 1)}\n")
        self.rows = max(self.rows, rows)


@cache
def reference(*flags: str) -> tuple[bytes, bytes]:
    done = subprocess.run([*REFERENCE, *flags], capture_output=True, check=True)
    return done.stdout, done.stderr


class SumJob:
    """Its files are in `folder`. Without `checkpoints`, so are its checkpoints."""

    def __init__(self, programs: Path, rows: GrowingInput, folder: Path, *flags: str,
                 checkpoints: str = "", lateness: str = "30m") -> None:
        self.name = folder.name
        self.output, self.log = folder / "sums.csv", folder / "log"
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True)
        self.checkpoints = checkpoints or str(folder / "checkpoints")
        self.question = ["--input", str(rows.path), *COLUMNS, "--window", "1h", "--lateness", lateness]
        self.command = [str(programs / "exactly_once"), *self.question, *flags,
                        "--output", str(self.output), "--checkpoint-dir", self.checkpoints]
        self.start("--follow")

    def start(self, *flags: str) -> None:
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *self.command, *flags],
                                            stderr=log, env={**os.environ, "TMPDIR": str(self.scratch)})

    def written(self) -> int:
        return self.output.stat().st_size if self.output.exists() else 0

    def wait_for_success(self) -> None:
        """A slow job may take any time, as long as its output grows."""
        size, deadline = -1, 0.0
        while (status := self.process.poll()) is None:
            if self.written() > size:
                size, deadline = self.written(), time.monotonic() + DEADLINE_SECONDS
            if time.monotonic() > deadline:
                raise Failure(f"{self.name} hangs: {self.log.read_text()}")
            time.sleep(0.1)
        if status:
            raise Failure(f"{self.name} ended with status {status}: {self.log.read_text()}")

    def finish(self) -> int:
        """Closes the last windows, and checks every line. Returns the number of windows."""
        self.process.terminate()
        self.wait_for_success()
        self.start()
        self.wait_for_success()
        output, summary = reference(*self.question)
        if self.output.read_bytes() != output or not self.log.read_bytes().endswith(summary):
            raise Failure(f"the output of {self.name} is not the reference's: {self.log.read_text()}")
        return output.count(b"\n") - 1
