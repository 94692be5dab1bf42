"""Runs a job on each back end, side by side, and checks that none of them grows. A fourth job never
closes a window. The same check must find that this job does grow."""
import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from followed_sums import Failure, GrowingInput, SumJob
from manifests import newest_manifest

REDIS = os.environ["TIDEGATE_TEST_REDIS"]
ROWS_A_SECOND = 250
# By what share a measure may rise. Each thread's pool of free blocks fills slowly, and files swell
# until they are merged or replaced. A leak from nothing would more than double a measure.
TOLERANCE = {"memory KiB": 0.1, "descriptors": 0.2, "threads": 0.1, "checkpoint KiB": 0.25,
             "checkpoint files": 0.25, "scratch KiB": 0.25, "server KiB": 0.1}

Samples = dict[str, list[float]]


def sizes_in(folder: Path | str) -> list[int]:
    sizes = []
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # the job has just deleted it
                sizes.append(os.stat(f"{parent}/{name}").st_size)
    return sizes


def figures(text: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"^(\w+):\s*(\d+)", text, re.MULTILINE)}


def count_descriptors(process: Path) -> int:
    """A checkpoint has a few more open for a moment, so this is asked several times."""
    time.sleep(0.02)
    return len(os.listdir(process / "fd"))


def measure(job: SumJob) -> dict[str, float]:
    if job.process.poll() is not None:
        raise Failure(f"{job.name} ended by itself: {job.log.read_text()}")
    process = Path(f"/proc/{job.process.pid}")
    status = figures((process / "status").read_text())
    saved = sizes_in(job.checkpoints)
    now = {"memory KiB": status["RssAnon"] + status["VmSwap"],
           "descriptors": min(count_descriptors(process) for _ in range(3)),
           "threads": status["Threads"],
           "checkpoint KiB": sum(saved) / 1024,
           "checkpoint files": len(saved)}
    if "rocksdb" in job.command:
        now["scratch KiB"] = sum(sizes_in(job.scratch)) / 1024
    if REDIS in job.command:
        info = subprocess.check_output(["redis-cli", "-u", REDIS, "info", "memory"], text=True)
        now["server KiB"] = figures(info)["used_memory"] / 1024
    return now


def what_grew(samples: Samples) -> set[str]:
    """Compares the halves of the run by their 90th percentiles, which a sawtooth does not move."""
    grown = set()
    for name, values in samples.items():
        middle = len(values) // 2
        early, late = (sorted(half)[len(half) * 9 // 10] for half in (values[:middle], values[middle:]))
        if late > early * (1 + TOLERANCE[name]):
            grown.add(name)
        print(f"  {name:<17}{early:8.0f} then{late:8.0f} ", "grows" if name in grown else "flat")
    return grown


def soak(programs: Path, seconds: float, folder: Path) -> None:
    rows = GrowingInput(folder / "rows.csv")
    jobs = [SumJob(programs, rows, folder / name, "--state", state, "--subtasks", "2")
            for name, state in (("memory", "memory"), ("rocksdb", "rocksdb"), ("redis", REDIS))]
    control = SumJob(programs, rows, folder / "control", "--checkpoint-every", "5s", lateness="3650d")
    samples: dict[SumJob, Samples] = {job: defaultdict(list) for job in (*jobs, control)}
    began = time.monotonic()
    while time.monotonic() - began < seconds:
        for _ in range(16):
            time.sleep(0.07)
            rows.grow_to(int((time.monotonic() - began) * ROWS_A_SECOND))
        for job, history in samples.items():
            for name, value in measure(job).items():
                history[name].append(value)

    grown = {}
    for job, history in samples.items():
        checkpoints = newest_manifest(Path(job.checkpoints)) - 1
        print(f"{job.name}: {rows.rows} rows and {checkpoints} checkpoints")
        grown[job.name] = what_grew(history)
        live = job.written()
        print(f"  all {job.finish()} windows are right")
        if job is not control and live < 0.8 * job.written():
            raise Failure(f"{job.name} did not keep up with its input")
    if not grown.pop(control.name) >= {"memory KiB", "checkpoint KiB"}:
        raise Failure("the check missed a job that grows")
    if any(grown.values()):
        raise Failure(f"these have grown: { {name: what for name, what in grown.items() if what} }")
    print("every back end stayed flat")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--minutes", type=float, default=20)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            soak(given.programs, 60 * given.minutes, Path(folder))
        except Failure as failure:
            sys.exit(f"soak: {failure}")


if __name__ == "__main__":
    main()
