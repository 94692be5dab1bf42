"""Kills exactly_once with SIGKILL, starts it again, and holds its output against the reference.

Usage: exactly_once_test.py EXACTLY_ONCE [unittest arguments]
It runs under with_minio and with_redis. TIDEGATE_SANITIZE names the program's sanitizers, if any.
"""
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sensor_streams import COLUMNS, HOURLY, REFERENCE, stream

PROGRAM = sys.argv.pop(1)
# Debian's RocksDB is not instrumented, so ThreadSanitizer cannot see how its threads synchronise.
WITH_ROCKSDB = os.environ.get("TIDEGATE_SANITIZE") != "thread"
DEADLINE_SECONDS = 120  # reached only by a program that hangs
DATA = stream(seed=7, rows=3000)
# So slow that a run is always caught at work.
SLOW = ["--state-latency", "10ms", "--max-in-flight", "8", "--checkpoint-every", "5ms"]


def reference(data: bytes) -> tuple[bytes, str]:
    command = [*REFERENCE, "--input", "/dev/stdin", *COLUMNS, *HOURLY]
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.flush()
        done = subprocess.run(command, stdin=file, capture_output=True, check=True)
    return done.stdout, done.stderr.decode()


EXPECTED = {DATA: reference(DATA)}


class ExactlyOnceTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.input = self.folder / "in.csv"
        self.output = self.folder / "out.csv"
        self.checkpoints = self.folder / "checkpoints"
        self.input.write_bytes(DATA)
        self.environment = {**os.environ, "TMPDIR": str(self.folder)}

    def command(self, *flags: str) -> list[str]:
        words = [*COLUMNS, *HOURLY, "--input", str(self.input), "--output", str(self.output)]
        words += ["--checkpoint-dir", str(self.checkpoints), *flags]
        chosen = dict(zip(words[::2], words[1::2]))  # a later flag replaces an earlier one
        return [PROGRAM, *(word for flag in chosen.items() for word in flag)]

    def run_job(self, *flags: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            self.command(*flags),
            input=stdin,
            capture_output=True,
            check=False,
            env=self.environment,
            timeout=DEADLINE_SECONDS,
        )

    def written(self) -> bytes:
        return self.output.read_bytes() if self.output.exists() else b""

    @contextmanager
    def running(self, *flags: str) -> Iterator["subprocess.Popen[bytes]"]:
        """The job, once it has committed more windows or has ended. It is killed afterwards."""
        before = max(len(self.written()), 100)
        deadline = time.monotonic() + DEADLINE_SECONDS
        command = self.command(*SLOW, *flags)
        log = self.enterContext(tempfile.TemporaryFile())
        with subprocess.Popen(command, stderr=log, env=self.environment) as job:
            try:
                while job.poll() is None and len(self.written()) <= before:
                    self.assertLess(time.monotonic(), deadline)
                    with suppress(subprocess.TimeoutExpired):
                        job.wait(0.005)
                yield job
            finally:
                job.kill()
                status = job.wait()
                log.seek(0)
                self.assertIn(status, (0, -signal.SIGKILL), log.read())

    def kill_half_way(self, *flags: str) -> None:
        with self.running(*flags):
            pass
        self.assertLess(len(self.written()), len(EXPECTED[DATA][0]))

    def finish(self, *flags: str, data: bytes = DATA, stdin: bytes = b"") -> str:
        done = self.run_job(*flags, stdin=stdin)
        output, summary = EXPECTED[data]
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertTrue(self.written() == output, "the output is not the reference's")
        self.assertTrue(done.stderr.decode().endswith(summary), done.stderr)
        return done.stderr.decode()

    def assert_refused(self, reason: str, *flags: str, stdin: bytes = b"") -> None:
        before = self.written()
        done = self.run_job(*flags, stdin=stdin)
        self.assertEqual(done.returncode, 1, done.stderr)
        self.assertRegex(done.stderr.decode(), reason)
        self.assertEqual(self.written(), before)

    def survive_kills(self, *flags: str) -> None:
        rng = random.Random(self.id())
        for barriers in ("unaligned", "aligned", "unaligned"):
            plan = ["--barriers", barriers, "--subtasks", str(rng.randint(1, 5))]
            self.kill_half_way(*plan, "--epochs", rng.choice(["serial", "parallel"]), *flags)
            self.assertTrue(EXPECTED[DATA][0].startswith(self.written()))
        self.assertIn("resuming from checkpoint", self.finish(*flags))

    def test_state_in_memory_survives_kills(self) -> None:
        self.survive_kills()
        self.assertLessEqual(len(list(self.checkpoints.glob("manifest-*"))), 3)

    @unittest.skipUnless(WITH_ROCKSDB, "ThreadSanitizer")
    def test_state_in_rocksdb_survives_kills_and_leaves_no_litter(self) -> None:
        self.survive_kills("--state", "rocksdb")
        self.assertEqual(list(self.folder.glob("tidegate-*")), [])

    def test_state_in_redis_survives_kills(self) -> None:
        self.survive_kills("--state", os.environ["TIDEGATE_TEST_REDIS"])

    def test_checkpoints_on_s3_survive_kills(self) -> None:
        state = "rocksdb" if WITH_ROCKSDB else "memory"
        self.survive_kills("--checkpoint-dir", "s3://tidegate-test/a job", "--state", state)

    def test_a_finished_job_changes_nothing_and_mends_the_end_of_its_output(self) -> None:
        self.finish()
        self.finish("--subtasks", "1")
        self.output.write_bytes(self.written() + b"torn")
        self.finish()

    def test_an_input_saved_by_a_spreadsheet_is_resumed(self) -> None:
        lines = [line for line in DATA.decode().split("\n") if '"' not in line]
        clean = "\n".join(lines).encode()
        EXPECTED[clean] = reference(clean)
        self.input.write_bytes("\r\n".join(lines).rstrip().encode("utf-16"))
        self.kill_half_way()
        self.finish(data=clean)

    def test_another_input_or_window_is_refused_with_the_reason(self) -> None:
        self.kill_half_way()
        self.assert_refused("--window is '3600000ms'.*'7200000ms'", "--window", "2h")
        self.assert_refused("memory.*RocksDB|rocksdb", "--state", "rocksdb")
        self.input.write_bytes(DATA[:-2] + b"K\n")
        self.assert_refused("--input is")
        self.input.write_bytes(DATA)
        self.checkpoints = self.checkpoints.rename(self.folder / "moved")
        self.finish()

    def test_a_pipe_is_checked_as_far_as_it_was_read(self) -> None:
        self.finish("--input", "-", stdin=DATA)
        self.finish("--input", "-", stdin=DATA)
        for other in (DATA.replace(b"hot", b"hat", 1), DATA[:-100], DATA + b"k,1,1,ok\n"):
            self.assert_refused("different input", "--input", "-", stdin=other)

    def test_a_damaged_checkpoint_is_named_and_never_means_starting_over(self) -> None:
        self.kill_half_way()
        self.finish()
        manifests = sorted(self.checkpoints.glob("manifest-*"))
        manifests[-1].write_bytes(b"")
        self.assertIn(manifests[-1].name, self.finish())
        for manifest in self.checkpoints.glob("manifest-*"):
            manifest.write_bytes(manifest.read_bytes()[:-1])
        self.assert_refused(r"manifest-\d+' is damaged")

    def test_a_second_job_is_refused_and_the_first_is_unharmed(self) -> None:
        with self.running() as first:
            first.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
            self.assertRegex(self.run_job().stderr, b"another job is writing")
        self.finish()

    def test_a_mistake_in_the_command_costs_no_file(self) -> None:
        self.output.write_bytes(b"earlier work")
        self.assert_refused("sensr", "--key", "sensr")
        self.assert_refused("nowhere.csv", "--input", str(self.folder / "nowhere.csv"))
        self.assert_refused("is the input", "--output", str(self.input))
        self.assert_refused("subtasks", "--subtasks", "129")
        self.assert_refused("neither a directory", "--checkpoint-dir", "ftp://host/path")
        self.finish()

    def test_a_bad_row_is_named_again_after_a_restart(self) -> None:
        self.input.write_bytes(DATA + b"k,yesterday,1,ok\n")
        lines = DATA.count(b"\n")
        self.assertEqual(self.run_job().returncode, 1)
        self.assert_refused(f"line {lines + 1}, .*yesterday")


if __name__ == "__main__":
    unittest.main()
