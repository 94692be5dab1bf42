"""Kills jobs of each Nexmark query on each back end, again and again, until each job finishes. After
every kill, `inspect` verifies the checkpoints. At the end, the result must be the known one."""
import argparse
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from manifests import newest_manifest
from nexmark_answers import EXPECTED, QUERIES

REDIS = os.environ["TIDEGATE_TEST_REDIS"]
BACK_ENDS = {"memory": "memory", "rocksdb": "rocksdb", "redis": REDIS}
EVENTS = 1_000_000
DEADLINE_SECONDS = 120  # reached only by a program that hangs
AIMS = ["start", "take-over", "new file", "new file", "manifest", "manifest", "anywhere"]


class Failure(Exception):
    """A job has broken a promise."""


class Job:
    def __init__(self, programs: Path, query: str, back_end: str, folder: Path, seed: str) -> None:
        self.programs, self.query, self.back_end = programs, query, back_end
        self.directory, self.scratch = folder / "checkpoints", folder / "scratch"
        self.scratch.mkdir()
        self.environment = {**os.environ, "TMPDIR": str(self.scratch)}
        self.chance = random.Random(seed)
        self.splits = self.chance.randint(1, 4)
        self.subtasks = 0
        self.seconds_to_start = 0.01
        self.saved_events = 0  # how far the newest checkpoint has read
        self.has_finished = False

    def files(self) -> set[str]:
        return {f"{parent}/{name}" for parent, _, names in os.walk(self.directory) for name in names}

    def start(self) -> None:
        if not self.subtasks or self.chance.random() < 0.6:
            self.subtasks = self.chance.choice([1, 2, 3, 4, 5, 7, 16])
        self.process = subprocess.Popen(
            [self.programs / "nexmark", f"--query={self.query}", f"--events={EVENTS}",
             f"--splits={self.splits}", f"--subtasks={self.subtasks}",
             f"--state={BACK_ENDS[self.back_end]}", f"--checkpoint-dir={self.directory}",
             f"--checkpoint-every={self.chance.choice([1, 1, 5, 20])}ms"],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=self.environment)

    def wait_until(self, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while self.process.poll() is None and not holds():
            if time.monotonic() > deadline:
                raise Failure("it hangs")
            time.sleep(0.0005)

    def wait_for_moment(self, manifest: int) -> None:
        """A job takes its directory over with one manifest, and each checkpoint is one more."""
        aim, share = self.chance.choice(AIMS), self.chance.random()
        # A kill before the program has its threads would hit the loader, and no job.
        self.wait_until(lambda: len(os.listdir(f"/proc/{self.process.pid}/task")) > 1)
        began = time.monotonic()
        if aim == "start":
            time.sleep(share * self.seconds_to_start)
            return
        self.wait_until(lambda: newest_manifest(self.directory) > manifest)
        self.seconds_to_start = time.monotonic() - began
        if aim == "take-over":  # which a restore on Redis follows
            time.sleep(share**2 * 0.03)
            return
        if aim != "new file" or share < 0.3:
            self.wait_until(lambda: newest_manifest(self.directory) > manifest + 1)
        if aim == "new file":
            before = self.files()
            self.wait_until(lambda: not self.files() <= before)
        else:  # the sink's commit follows the manifest, and then old files are deleted
            time.sleep(share**2 * (0.005 if aim == "manifest" else 0.05))

    def inspect(self) -> None:
        done = subprocess.run([self.programs / "inspect", self.directory, "--json", "--redis", REDIS],
                              capture_output=True, text=True, check=False, env=self.environment)
        if "has no checkpoint" in done.stderr and not self.saved_events:
            return
        if done.returncode:
            raise Failure(f"after a kill, {done.stderr}")
        newest = json.loads(done.stdout)["checkpoints"][0]
        events = sum(source["records"] for source in newest["sources"])
        if events < self.saved_events:
            raise Failure(f"it has gone back from {self.saved_events} events to {events}")
        self.saved_events, self.has_finished = events, newest["finished"]

    def run_and_kill(self) -> list[str]:
        """Returns what the kill counts as, which is nothing if the job had finished."""
        manifest, files = newest_manifest(self.directory), self.files()
        events, subtasks = self.saved_events, self.subtasks
        self.start()
        try:
            self.wait_for_moment(manifest)
        finally:
            self.process.kill()
        errors = self.process.communicate()[1]
        if errors or self.process.returncode not in (0, -signal.SIGKILL):
            raise Failure(f"a run ended with status {self.process.returncode}: {errors}")
        self.inspect()
        if self.has_finished:
            return ["kills that came after the last checkpoint, and do not count"]

        counts = ["kills", f"kills of {self.query}", f"kills on {self.back_end}"]
        manifests = newest_manifest(self.directory) - manifest
        if manifests == 0:
            counts.append("hit a resuming job before its take-over" if events else "hit the start of a new job")
        elif self.was_writing(self.files() - files):
            counts.append("hit while a checkpoint's files were being written")
        else:
            counts.append("hit between the take-over and a checkpoint" if manifests == 1 else "hit after a checkpoint")
        if self.saved_events:
            counts.append("were followed by a resume from a checkpoint")
        if self.saved_events > events:
            counts.append("were followed by a resume from a later checkpoint than before")
        if events and self.subtasks != subtasks:
            counts.append("hit a resumed run with another number of subtasks")
        return counts

    def was_writing(self, new_files: set[str]) -> bool:
        """Whether the run has left a manifest unpublished, or state that no manifest has yet."""
        newest = self.directory / f"manifest-{newest_manifest(self.directory):012}"
        return any(os.stat(path).st_mtime_ns >= newest.stat().st_mtime_ns for path in new_files
                   if path != str(newest) and "digest" not in Path(path).name)

    def check_result(self) -> None:
        self.start()
        line, errors = self.process.communicate(timeout=DEADLINE_SECONDS)
        rows, checksum = EXPECTED[EVENTS][self.query]
        if self.process.returncode or errors or line.split("\t")[2:4] != [str(rows), checksum]:
            raise Failure(f"it should have {rows} rows with the checksum {checksum}: {line}{errors}")
        if litter := os.listdir(self.scratch):
            raise Failure(f"it has left {litter}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    print(f"seed {given.seed}")
    counts: Counter[str] = Counter()
    pairs = list(itertools.product(QUERIES, BACK_ENDS))
    for done, (query, back_end) in enumerate(pairs, 1):
        goal = given.kills * done // len(pairs)
        for number in itertools.takewhile(lambda _: counts["kills"] < goal, itertools.count(1)):
            name = f"job {number} of {query} on {back_end}"
            with tempfile.TemporaryDirectory() as folder:
                job = Job(given.programs, query, back_end, Path(folder), f"{given.seed} {name}")
                try:
                    while not job.has_finished and counts["kills"] < goal:
                        counts.update(job.run_and_kill())
                    job.check_result()
                except Failure as failure:
                    sys.exit(f"kills: {name}: {failure}")
            counts["jobs, each with the right result"] += 1
        print(f"{query} on {back_end} is right; {counts['kills']} kills so far")
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")


if __name__ == "__main__":
    main()
