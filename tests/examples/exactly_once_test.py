"""Kills exactly_once with SIGKILL, starts it again, and holds its output against the reference.

Usage: exactly_once_test.py EXACTLY_ONCE [unittest arguments]
It runs under with_minio and with_redis. TIDEGATE_SANITIZE names the program's sanitizers, if any.
"""
import os
import pty
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from manifests import newest_manifest
from sensor_streams import COLUMNS, HOURLY, REFERENCE, stream

PROGRAM = sys.argv.pop(1)
# Debian's RocksDB is not instrumented, so ThreadSanitizer cannot see how its threads synchronise.
WITH_ROCKSDB = os.environ.get("TIDEGATE_SANITIZE") != "thread"
DEADLINE_SECONDS = 120  # reached only by a program that hangs
DATA = stream(seed=7, rows=600)
# So slow that a run is always caught at work.
SLOW = ["--state-latency", "10ms", "--max-in-flight", "2", "--checkpoint-every", "5ms"]
GOLDEN = Path(__file__).with_name("golden")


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
        for barriers in ("unaligned", "aligned"):
            plan = ["--barriers", barriers, "--subtasks", str(rng.randint(1, 5))]
            self.kill_half_way(*plan, *flags)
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

    def test_a_finished_job_changes_nothing_and_keeps_lines_that_were_added(self) -> None:
        self.finish()
        self.finish("--subtasks", "1")
        self.output.write_bytes(self.written() + b"a note\n")
        done = self.run_job()
        self.assertEqual((done.returncode, self.written()), (0, EXPECTED[DATA][0] + b"a note\n"))
        self.assertIn(f"the last 7 bytes of '{self.output}'", done.stderr.decode())

    def test_lines_added_to_an_unfinished_output_move_to_a_file_that_is_named(self) -> None:
        self.kill_half_way()
        self.output.write_bytes(self.written() + b"a note\n")
        kept = self.folder / "out.csv.kept-1"
        self.assertIn(str(kept), self.finish())
        self.assertTrue(kept.read_bytes().endswith(b"a note\n"))

    def test_an_unrelated_output_is_refused(self) -> None:
        self.finish("--checkpoint-every", "1h")  # so that its one checkpoint has all the output
        self.output = self.folder / "thesis.txt"
        self.output.write_bytes(b"years of work")
        self.assert_refused("did not write")

    def test_a_new_job_refuses_an_output_or_a_redis_job_that_holds_data(self) -> None:
        redis = ["--state", os.environ["TIDEGATE_TEST_REDIS"]]
        self.kill_half_way(*redis)
        self.checkpoints.rename(self.folder / "unmounted")
        self.assert_refused("overwrite")
        self.assert_refused("tidegate:.*checkpoints", *redis, "--output", str(self.folder / "new"))
        self.assertFalse(self.checkpoints.exists() or (self.folder / "new").exists())
        self.finish(*redis, "--overwrite=true", "--subtasks=2")

    def test_a_second_start_with_another_output_leaves_the_first_job_running(self) -> None:
        with self.running() as first:
            self.assertEqual(self.run_job("--output", str(self.folder / "typo")).returncode, 1)
            first.terminate()  # A job that had lost its directory would fail its last checkpoint.
            self.assertEqual(first.wait(DEADLINE_SECONDS), 0)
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
        self.input.write_bytes(DATA.replace(b"hot", b"hat", 1))
        self.assert_refused("different input")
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
        self.assert_refused("holds 12 bytes")
        self.output.unlink()
        self.finish()

    def stop_after(self, rows: bytes) -> None:
        """Kills the job once it has a checkpoint of these rows, given on stdin."""
        # The next manifest marks the take-over, and the one after it is a checkpoint.
        wanted = newest_manifest(self.checkpoints) + 2
        command = self.command("--input", "-", "--checkpoint-every", "1ms")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as job:
            try:
                assert job.stdin
                job.stdin.write(rows)
                job.stdin.flush()
                self.wait_until(job, lambda: newest_manifest(self.checkpoints) >= wanted)
            finally:
                job.kill()

    def test_a_kill_after_any_row_changes_neither_the_output_nor_the_notes(self) -> None:
        # Only the first row says that 20240131 is an epoch here. Line 4 is a stray. Line 6 is a
        # jump, which line 7 confirms and so is late.
        times = [1, 20_240_131, 99_000_000, 20_240_200, 30_000_000, 29_000_000]
        lines = [b"sensor,time,reading\n", *(b"=a,%d,1\n" % each for each in times)]
        for count in range(2, len(lines) + 1):
            self.stop_after(b"".join(lines[:count]))
        for _ in range(2):
            done = self.run_job("--input", "-", stdin=b"".join(lines))
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertRegex(done.stderr, b"^resuming.*\nline 4: .*\nrows=6 late=1 .*\n$")
            self.assertEqual(
                self.written().splitlines()[1:],
                [
                    b"1970-01-01T00:00:00Z,'=a,1,1,1",
                    b"1970-08-23T06:00:00Z,'=a,2,2,1",
                    b"1970-12-14T05:00:00Z,'=a,1,1,1",
                    b"1973-02-19T20:00:00Z,'=a,1,1,1",
                ],
            )

    def test_a_job_whose_rows_were_mostly_late_fails_every_time(self) -> None:
        days = (b"a,2024-05-%d,1\n" % day for day in range(19, 9, -1))
        self.input.write_bytes(b"sensor,time,reading\n" + b"".join(days))
        self.assertEqual(self.run_job().returncode, 1)
        self.assert_refused("9 of 10 timed rows were late.* --lateness 9d,")

    def test_another_way_of_reading_or_writing_is_refused(self) -> None:
        self.finish()
        self.assert_refused("--time-format", "--time-format", "epoch-ms")
        self.assert_refused("--decimal-mark", "--decimal-mark", "point")
        self.assert_refused("--max-jump", "--max-jump", "1d")
        self.assert_refused("--raw-keys", "--raw-keys=true", "--subtasks=2")

    def test_a_job_with_a_position_of_version_1_goes_on_as_it_began(self) -> None:
        # Its first time would now be ambiguous, and one of its keys would get an apostrophe.
        data = (GOLDEN / "in.csv").read_bytes()
        EXPECTED[data] = reference(data)
        self.input.write_bytes(data)
        for state, source in (("unfinished", "-"), ("finished", str(self.input))):
            with self.subTest(state):
                job = shutil.copytree(GOLDEN / state, self.folder / state)
                self.output, self.checkpoints = job / "out.csv", job / "checkpoints"
                for _ in range(2):
                    log = self.finish("--input", source, data=data, stdin=data)
                    self.assertIn("resuming from checkpoint", log)

    def test_a_bad_row_is_named_until_it_is_mended_and_the_file_may_grow(self) -> None:
        half = DATA[: DATA.index(b"\n", len(DATA) // 2) + 1]
        self.input.write_bytes(half + b"k,yesterday,1,ok\n")
        lines = half.count(b"\n")
        self.assertEqual(self.run_job().returncode, 1)
        self.assert_refused(f"line {lines + 1}, .*yesterday")
        self.input.write_bytes(DATA)
        self.assertIn("resuming from checkpoint", self.finish())
        self.input.write_bytes(DATA + b"k,1,1,ok\n")
        self.assert_refused("has grown since .* --follow")

    def wait_until(self, job: "subprocess.Popen[bytes]", holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not holds():
            self.assertIsNone(job.poll())
            self.assertLess(time.monotonic(), deadline)
            with suppress(subprocess.TimeoutExpired):
                job.wait(0.005)

    @contextmanager
    def following(self, *flags: str, stderr: int = subprocess.PIPE) -> Iterator["subprocess.Popen[bytes]"]:
        command = self.command("--follow=true", "--checkpoint-every=5ms", *flags)
        with subprocess.Popen(command, stderr=stderr) as job:
            try:
                yield job
            finally:
                job.kill()

    def test_a_followed_file_grows_by_half_rows_and_a_signal_leaves_its_windows_open(self) -> None:
        self.input.write_bytes(b"")
        for stop, end in ((signal.SIGTERM, len(DATA) // 3), (signal.SIGINT, len(DATA) // 2)):
            before = max(len(self.written()), 100)
            with self.following() as job, self.input.open("ab", buffering=0) as rows:
                rows.write(DATA[rows.tell() : end])
                self.wait_until(job, lambda: len(self.written()) > before)
                job.send_signal(stop)
                said = job.communicate(timeout=DEADLINE_SECONDS)[1]
                self.assertEqual(job.returncode, 0, said)
                self.assertIn(b"stopped at checkpoint", said)
            self.assertTrue(EXPECTED[DATA][0].startswith(self.written()))
        self.input.write_bytes(DATA)
        self.finish()

    def test_a_followed_pipe_stops_at_its_end_and_a_file_that_is_cut_is_named(self) -> None:
        done = self.run_job("--input", "-", "--follow=true", "--subtasks=2", stdin=DATA[:-3])
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertLess(len(self.written()), len(EXPECTED[DATA][0]))
        wanted = newest_manifest(self.checkpoints) + 2
        with self.following() as job:
            self.wait_until(job, lambda: newest_manifest(self.checkpoints) >= wanted)
            self.input.write_bytes(b"")
            self.assertIn(b"cut short", job.communicate(timeout=DEADLINE_SECONDS)[1])
        self.input.write_bytes(DATA)
        self.finish()

    def test_a_terminal_shows_progress(self) -> None:
        ours, theirs = pty.openpty()
        with os.fdopen(ours, "rb", buffering=0) as screen, self.following(stderr=theirs):
            os.close(theirs)
            shown = b""
            while b"/s, checkpoint " not in shown:
                shown += screen.read(1000)

    @unittest.skipUnless(shutil.which("promtool"), "promtool is missing")
    def test_prometheus_accepts_the_metrics_file_which_replaces_nothing_else(self) -> None:
        self.assert_refused("--metrics-file would replace", "--metrics-file", str(self.input))
        metrics = self.folder / "job.prom"
        self.checkpoints = self.folder / os.fsdecode(b'a "name"\\ \n\xff')
        self.finish("--metrics-file", str(metrics))
        page = metrics.read_bytes()
        self.assertRegex(page, b'tidegate_records_in_total{.*role="source"} [1-9]')
        check = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
        self.assertEqual((check.returncode, check.stdout + check.stderr), (0, b""))


if __name__ == "__main__":
    unittest.main()
