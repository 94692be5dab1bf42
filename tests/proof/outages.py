"""Takes MinIO, Redis and Kafka away from running jobs: first each server is killed and restarted,
then each is frozen and thawed. Every job needs one of the servers. A job must go on by itself, or stop
with one line that names its server. A job that stops is started again, as a supervisor would do."""
import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import chaos_test
from followed_sums import DEADLINE_SECONDS, Failure, GrowingInput, SumJob

REDIS = os.environ["TIDEGATE_TEST_REDIS"]
ROWS_A_TICK = 60
TICK = 0.2  # seconds
RESTART_AFTER = 3  # seconds
# What a job may say while it goes on.
NOTES = ("resuming from checkpoint", "checkpoint ")
# The causes that are true of an outage. Any other would send the reader the wrong way.
CAUSES = ("Failed to connect", "cannot be reached", "broke off", "did not answer", "has restarted",
          "is still loading")


class Server:
    """One of those that the with_* scripts have started."""

    def __init__(self, name: str) -> None:
        self.pid = int(os.environ[f"TIDEGATE_TEST_{name}_PID"])
        self.program = os.environ[f"TIDEGATE_TEST_{name}_START"]
        self.log = Path(self.program).with_name("log")

    def send(self, what: signal.Signals) -> None:
        os.kill(self.pid, what)

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.restarted = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", self.program],
                                              stdout=log, stderr=log)
        self.pid = self.restarted.pid


class Supervised:
    """A job, and the words by which its last line must name the server if it stops."""

    def __init__(self, job: SumJob, server: str) -> None:
        self.job, self.server = job, server
        self.stops: Counter[str] = Counter()
        self.restart_at: float | None = None

    def tend(self) -> None:
        if self.restart_at is not None:
            if time.monotonic() > self.restart_at:
                self.restart_at = None
                self.job.start("--follow")
        elif (status := self.job.process.poll()) is not None:
            lines = [each for each in self.job.log.read_text().splitlines() if not each.startswith(NOTES)]
            is_clear = len(lines) == 1 and self.server in lines[0] and any(each in lines[0] for each in CAUSES)
            if status != 1 or not is_clear:
                raise Failure(f"{self.job.name} stopped with status {status} and {lines}")
            self.stops[lines[0]] += 1
            self.restart_at = time.monotonic() + RESTART_AFTER


class Outages:
    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs, self.folder = programs, folder
        self.servers = [Server(name) for name in ("MINIO", "REDIS", "KAFKA")]
        self.rows = GrowingInput(folder / "rows.csv")
        self.jobs: list[Supervised] = []
        self.add_on_minio("memory-on-minio")
        self.add_on_minio("rocksdb-on-minio", "--state", "rocksdb", "--barriers", "unaligned")
        self.add_on_redis("redis")
        self.add_on_redis("redis-with-no-cache", "--state-latency", "1ms", "--barriers", "unaligned")
        # Its nine processes must all go on: the trial fails if one of them ends.
        self.kafka = chaos_test.Trial(
            [programs / name for name in ("two_stages", "kafka_counts", "ordered_consumer")], folder)

    def add_on_minio(self, name: str, *flags: str) -> None:
        place = f"s3://tidegate-test/{name}"
        job = SumJob(self.programs, self.rows, self.folder / name, *flags, checkpoints=place)
        self.jobs.append(Supervised(job, "s3://tidegate-test/"))

    def add_on_redis(self, name: str, *flags: str) -> None:
        job = SumJob(self.programs, self.rows, self.folder / name, "--state", REDIS, *flags)
        self.jobs.append(Supervised(job, REDIS.removeprefix("redis://")))

    def run_until(self, holds: Callable[[], bool], what: str = "time to pass") -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not holds():
            if time.monotonic() > deadline:
                raise Failure(f"waited in vain for {what}")
            self.rows.grow_to(self.rows.rows + ROWS_A_TICK)
            self.kafka.run_for(TICK)
            for each in self.jobs:
                each.tend()

    def run_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.run_until(lambda: time.monotonic() > end)

    def wait_for_results(self) -> None:
        """Until every job has committed something new."""
        began = time.monotonic()
        before = {each.job: max(each.job.written(), 100) for each in self.jobs}
        for job, size in before.items():
            self.run_until(lambda: job.written() > size, f"new sums from {job.name}")
        self.run_until(chaos_test.broker_answers, "Kafka to answer")
        self.kafka.wait_for_results()
        print(f"every job has new results after {time.monotonic() - began:.0f} s")

    def suffer(self, seconds: float, *, kill: bool) -> None:
        how = "killed" if kill else "frozen"
        self.kafka.feed(100 * chaos_test.KEYS)  # so that the broker goes among transactions
        self.run_for(0.1)
        print(f"the servers are {how} for {seconds:.0f} s")
        for server in self.servers:
            server.send(signal.SIGKILL if kill else signal.SIGSTOP)
        self.add_on_minio(f"begun-while-minio-was-{how}")
        self.add_on_redis(f"begun-while-redis-was-{how}")
        self.run_for(seconds)
        for server in self.servers:
            if kill:
                server.start()
            else:
                server.send(signal.SIGCONT)
        self.wait_for_results()
        for each in self.jobs:
            print(f"  {each.job.name}", "stopped, and resumed:" if each.stops else "went on by itself")
            for line, times in each.stops.items():
                print(f"    {times} x {line}")
            each.stops.clear()
        print("  the nine Kafka processes went on by themselves")

    def finish(self) -> None:
        self.kafka.finish()
        print(f"the Kafka programs' results for {self.kafka.fed} records are right")
        for each in self.jobs:
            print(f"all {each.job.finish()} windows of {each.job.name} are right")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--seconds", type=float, default=30, help="of each outage")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        outages = Outages(given.programs, Path(folder))
        try:
            outages.wait_for_results()
            outages.suffer(given.seconds, kill=True)
            outages.suffer(given.seconds, kill=False)
            outages.finish()
        except (Failure, chaos_test.WrongResult) as failure:
            for each in outages.jobs:
                print(f"{each.job.name}: {dict(each.stops)}", each.job.log.read_text(), sep="\n")
            for server in outages.servers:
                print(*server.log.read_text().splitlines()[-20:], sep="\n")
            sys.exit(f"outages: {failure}")


if __name__ == "__main__":
    main()
