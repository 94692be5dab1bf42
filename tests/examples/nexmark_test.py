"""Holds nexmark's results against known figures, and kills it with SIGKILL on the way to them.

Usage: nexmark_test.py NEXMARK [unittest arguments]
It runs under with_redis. TIDEGATE_SANITIZE names the program's sanitizers, if any. With
TIDEGATE_OPTIMISED=0 it does less.
"""
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from manifests import newest_manifest
from nexmark_answers import EXPECTED, QUERIES

PROGRAM = sys.argv.pop(1)
REDIS = os.environ["TIDEGATE_TEST_REDIS"]
# Debian's RocksDB is not instrumented, so ThreadSanitizer cannot see how its threads synchronise.
WITH_ROCKSDB = os.environ.get("TIDEGATE_SANITIZE") != "thread"
OPTIMISED = os.environ.get("TIDEGATE_OPTIMISED") != "0"
DEADLINE_SECONDS = 120  # reached only by a program that hangs
EVENTS = 1_000_000 if OPTIMISED else 100_000
OFTEN = ("--checkpoint-every", "5ms")


class Line(NamedTuple):
    result: tuple[int, str]
    checkpoints: int


def command(query: str, events: int, *flags: str) -> list[str]:
    return [PROGRAM, "--query", query, "--events", str(events), *flags]


class NexmarkTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "TMPDIR": str(self.folder)}

    def run_program(self, words: list[str]) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            words,
            capture_output=True,
            text=True,
            check=False,
            env=self.environment,
            timeout=DEADLINE_SECONDS,
        )

    def finish(self, query: str, events: int, *flags: str) -> Line:
        done = self.run_program(command(query, events, *flags))
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        seconds = r"\d+\.\d{3}"
        whole = r"\d+"
        fields = [query, events, whole, "[0-9a-f]{16}", seconds, seconds, whole, "tidegate", whole]
        self.assertRegex(done.stdout, r"\A" + "\t".join(map(str, fields)) + r"\n\Z")
        _, _, rows, checksum, *_, checkpoints = done.stdout.split("\t")
        return Line((int(rows), checksum), int(checkpoints))

    def assert_known(self, query: str, events: int, *flags: str) -> None:
        with self.subTest(query=query, events=events, flags=flags):
            self.assertEqual(self.finish(query, events, *flags).result, EXPECTED[events][query])

    def assert_refused(self, reason: str, words: list[str]) -> None:
        with self.subTest(words[1:]):
            done = self.run_program(words)
            self.assertEqual((done.returncode, done.stdout), (1, ""), done.stderr)
            self.assertRegex(done.stderr, rf"\Anexmark: .*{reason}.*\n\Z")

    def kill_after_checkpoint(self, directory: Path, words: list[str]) -> bool:
        """Returns false if the program ended first."""
        goal = newest_manifest(directory) + 2
        deadline = time.monotonic() + DEADLINE_SECONDS
        log = self.enterContext(tempfile.TemporaryFile())
        with subprocess.Popen(words, stdout=log, stderr=log, env=self.environment) as job:
            try:
                while job.poll() is None and newest_manifest(directory) < goal:
                    self.assertLess(time.monotonic(), deadline)
                    with suppress(subprocess.TimeoutExpired):
                        job.wait(0.001)
            finally:
                job.kill()
        log.seek(0)
        self.assertIn(job.returncode, (0, -signal.SIGKILL), log.read())
        return job.returncode != 0

    def survives_kills(self, query: str, events: int, *flags: str) -> bool:
        """Returns whether every kill came after a checkpoint and before the end."""
        directory = Path(tempfile.mkdtemp(dir=self.folder))
        flags = (*OFTEN, "--checkpoint-dir", str(directory), *flags)
        for subtasks in ("3", "1"):
            if not self.kill_after_checkpoint(directory, command(query, events, *flags, "--subtasks", subtasks)):
                return False
        self.assert_refused("of a different job", command(query, 0, *flags))
        resumed = self.finish(query, events, *flags)
        right = EXPECTED[events][query] if events in EXPECTED else self.finish(query, events).result
        self.assertEqual(resumed.result, right)
        return resumed.checkpoints > 0  # a job that had finished would take none

    def test_each_query_gives_the_known_result_with_any_subtasks_and_splits(self) -> None:
        plans = itertools.cycle([("2", "2"), ("1", "1"), ("5", "3"), ("1", "4"), ("16", "1")])
        for events in sorted({100_000, EVENTS}):
            for query, (subtasks, splits) in zip(QUERIES, plans):
                self.assert_known(query, events, "--subtasks", subtasks, "--splits", splits)

    @unittest.skipUnless(WITH_ROCKSDB, "ThreadSanitizer")
    def test_rocksdb_does_not_change_a_result(self) -> None:
        for query in QUERIES if OPTIMISED else ["q5", "q8"]:
            self.assert_known(query, 100_000, "--state", "rocksdb")

    def test_a_job_survives_kills_and_a_changing_number_of_subtasks(self) -> None:
        """tests/proof/kills has every query on every back end."""
        states = itertools.cycle(["memory", "rocksdb" if WITH_ROCKSDB else "memory", REDIS])
        for query, state in zip(QUERIES if OPTIMISED else ["q5", "q4", "q3"], states):
            with self.subTest(query=query, state=state):
                # A job that ends too soon to be caught is tried again with more events.
                sizes = (EVENTS * 3**step for step in range(5))
                self.assertTrue(any(self.survives_kills(query, each, "--state", state) for each in sizes))

    def test_a_finished_job_prints_the_same_again_and_refuses_another_job(self) -> None:
        here = ("--checkpoint-dir", str(self.folder / "checkpoints"))
        first = self.finish("sum", 5000, *here)
        self.assertGreater(min(first.result[0], first.checkpoints), 0)
        self.assert_refused("--query is 'sum'.*'q3'", command("q3", 5000, *here))
        self.assert_refused("--events is '5000'.*'6000'", command("sum", 6000, *here))
        self.assert_refused("--seed is '1'.*'2'", command("sum", 5000, *here, "--seed", "2"))
        self.assert_refused("splits", command("sum", 5000, *here, "--splits", "3"))
        self.assertEqual(self.finish("sum", 5000, *here, "--subtasks", "1"), (first.result, 0))

    def test_the_seed_decides_the_events(self) -> None:
        default, one, two = (
            self.finish("sum", 5000, *flags).result for flags in ([], ["--seed=1"], ["--seed=2"])
        )
        self.assertEqual(default, one)
        self.assertNotEqual(one, two)

    def test_no_events_give_no_rows_and_a_run_leaves_no_litter(self) -> None:
        for query in QUERIES:
            self.assertEqual(self.finish(query, 0).result, (0, "0" * 16))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_bad_flag_is_named(self) -> None:
        self.assert_refused("--query is required", [PROGRAM, "--events", "1"])
        self.assert_refused("--events is required", [PROGRAM, "--query", "sum"])
        self.assert_refused('--query: "q9" is not sum, q3', command("q9", 1))
        self.assert_refused('--events: "-1" is not a whole number', command("sum", -1))
        (file := self.folder / "file").touch()
        for reason, *flags in [
            ('--seed: "x" is not a whole number', "--seed", "x"),
            ('--subtasks: "0" is not .* at least 1', "--subtasks", "0"),
            ("128 key groups and 129 subtasks", "--subtasks", "129"),
            ('--splits: "0" is not .* at least 1', "--splits", "0"),
            ('--state: "redis" is not memory, rocksdb or redis:', "--state", "redis"),
            ("Redis needs a --checkpoint-dir", "--state", REDIS),
            ('--checkpoint-every: "5" is not a duration', "--checkpoint-every", "5"),
            ('--checkpoint-every: "0ms" is too short', "--checkpoint-every", "0ms"),
            ("file.*Not a directory", "--checkpoint-dir", str(file)),
            ("not expected: --fast", "--fast"),
        ]:
            self.assert_refused(reason, command("sum", 1, *flags))


if __name__ == "__main__":
    unittest.main()
