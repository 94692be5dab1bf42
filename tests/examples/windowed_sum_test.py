#!/usr/bin/env python3
"""Runs windowed_sum as a user would, and holds it against the one-row-at-a-time reference.

Usage: windowed_sum_test.py WINDOWED_SUM SAMPLE_STREAM [unittest arguments]
"""
import io
import itertools
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, NamedTuple

from sensor_streams import COLUMNS, HOURLY, REFERENCE, stream

PROGRAM, SAMPLE_STREAM = sys.argv[1:3]
MODES = ["serial", "parallel"]
DEADLINE_SECONDS = 60  # reached only by a program that hangs

HEADER = b"sensor,time,reading\n"
OUTPUT_HEADER = b"window_start,key,count,sum,last\n"


class Outcome(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


def run(command: list[str], data: bytes, flags: list[str]) -> Outcome:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        file.write(data)
        file.flush()
        done = subprocess.run(
            [*command, "--input", file.name, *COLUMNS, *flags],
            capture_output=True,
            timeout=DEADLINE_SECONDS,
        )
    return Outcome(done.returncode, done.stdout, done.stderr.decode())


class Session(NamedTuple):
    process: "subprocess.Popen[bytes]"
    stdin: IO[bytes]
    stdout: IO[bytes]
    stderr: IO[bytes]


@contextmanager
def reading_stdin(flags: list[str], stdout: int = subprocess.PIPE) -> Iterator[Session]:
    """The program on open pipes. It is killed at the deadline, which ends any wait for it."""
    pipe = subprocess.PIPE
    command = [PROGRAM, "--input", "-", *COLUMNS, *flags]
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=stdout, stderr=pipe) as process:
        assert process.stdin and process.stderr
        watchdog = threading.Timer(DEADLINE_SECONDS, process.kill)
        watchdog.start()
        try:
            yield Session(process, process.stdin, process.stdout or io.BytesIO(), process.stderr)
        finally:
            watchdog.cancel()
            process.kill()


class WindowedSumTest(unittest.TestCase):
    def reference(self, data: bytes, flags: list[str]) -> Outcome:
        expected = run(REFERENCE, data, flags)
        self.assertEqual(expected.status, 0, expected.stderr)
        return expected

    def assert_same(self, actual: Outcome, expected: Outcome) -> None:
        self.assertEqual((actual.status, actual.stderr), (expected.status, expected.stderr))
        pairs = itertools.zip_longest(actual.stdout.split(b"\n"), expected.stdout.split(b"\n"))
        for number, (line, expected_line) in enumerate(pairs, 1):
            self.assertEqual(line, expected_line, f"line {number} of the output")

    def check(self, data: bytes, flags: list[str], settings: list[tuple[int, str]]) -> Outcome:
        """Compares both modes, under each limit and latency, with the reference."""
        expected = self.reference(data, flags)
        for mode, (limit, latency) in itertools.product(MODES, settings):
            tuning = ["--epochs", mode, "--max-in-flight", str(limit), "--state-latency", latency]
            with self.subTest(flags=flags + tuning):
                self.assert_same(run([PROGRAM], data, flags + tuning), expected)
        return expected

    def test_a_long_stream_gives_the_reference_result_under_every_limit(self) -> None:
        settings = [(1, "0ms"), (2, "0ms"), (50, "0ms"), (6000, "0ms")]
        expected = self.check(stream(seed=1, rows=4000), HOURLY, settings)
        self.assertRegex(expected.stderr, r"rows=4000 late=[1-9]\d+ untimed=[1-9]\d+")

    def test_a_slow_store_does_not_change_the_result(self) -> None:
        self.check(stream(seed=2, rows=100), HOURLY, [(1, "1ms"), (7, "1ms"), (6000, "2ms")])

    def test_any_window_and_lateness_give_the_reference_result(self) -> None:
        shapes = [("1ms", "0ms"), ("1500ms", "10m"), ("7m", "0ms"), ("10m", "3h"), ("1d", "31d")]
        for seed, (window, lateness) in enumerate(shapes, 3):
            with self.subTest(seed=seed):
                across_1970 = stream(seed, rows=500, start_ms=-20_000_000)
                flags = ["--window", window, "--lateness", lateness]
                self.check(across_1970, flags, [(3, "0ms"), (6000, "0ms")])

    def test_a_window_closes_exactly_when_its_lateness_has_passed(self) -> None:
        data = HEADER + b"a,5399,1\na,0,2\nb,5400,4\na,3599,8\na,3600,16\n"
        expected = self.check(data, HOURLY, [(6000, "0ms")])
        self.assertEqual(expected.stderr, "rows=5 late=1 untimed=0 windows=3\n")

    def test_sums_may_overflow_or_be_undefined(self) -> None:
        data = HEADER + b"a,1,1e308\na,2,1e308\nb,1,inf\nb,2,-inf\nc,1,nan\nd,1,-0\ne,1,NA\n"
        self.check(data, HOURLY, [(6000, "0ms")])

    def test_a_table_without_timed_rows_prints_only_the_header(self) -> None:
        for data in (HEADER, HEADER + b"a,,1\n"):
            self.assertEqual(self.check(data, HOURLY, [(6000, "0ms")]).stdout, OUTPUT_HEADER)

    def test_the_sample_stream_has_two_dozen_windows_and_late_rows(self) -> None:
        data = subprocess.run([SAMPLE_STREAM], capture_output=True, check=True).stdout
        expected = self.check(data, HOURLY, [(6000, "0ms")])
        self.assertRegex(expected.stderr, r"late=[1-9]\d* untimed=0 windows=24\n")

    def test_a_file_as_people_save_it_gives_the_same_result(self) -> None:
        clean = stream(seed=8, rows=200)
        header, body = clean.split(b"\n", 1)
        forms = {
            "byte-order mark": b"\xef\xbb\xbf" + clean,
            "UTF-16": clean.decode().encode("utf-16"),
            "CRLF": clean.replace(b"note\n", b"note\r\n").replace(b"ok\n", b"ok\r\n"),
            "no final line end": clean.rstrip(),
            "semicolons": stream(seed=8, rows=200, separator=";"),
            "tabs": stream(seed=8, rows=200, separator="\t"),
            "empty rows": clean.replace(b"ok\n", b"ok\n\n,,,\n"),
            "title": b"Readings; March, 2024\n\n" + clean,
            "letter case": header.upper() + b"\n" + body,
        }
        expected = self.reference(clean, HOURLY)
        for name, data in forms.items():
            with self.subTest(name):
                self.assert_same(run([PROGRAM], data, HOURLY), expected)

    def test_bad_input_exits_1_and_names_the_line_the_column_and_the_text(self) -> None:
        messages = {
            b"a,01/02/2024,1\n": 'line 3, column "time": "01/02/2024" is not a time',
            b'a,1,"1,5"\n': 'line 3, column "reading": "1,5" is not a number',
            b"a,1,1,5\n": 'line 3, column 4: "5" is beyond',
            b"a,1\n": 'line 3, column "time": "1" ends the row',
            b"\xe9,1,1\n": 'line 3, column "sensor": "\\xe9" is not valid text',
            b'"a,1,1\n': 'line 3, column "sensor": "a,1,1\\n" has no closing quote',
        }
        for mode, (line, message) in itertools.product(MODES, messages.items()):
            with self.subTest(mode=mode, line=line):
                outcome = run([PROGRAM], HEADER + b"a,1,1\n" + line, [*HOURLY, "--epochs", mode])
                self.assertEqual((outcome.status, outcome.stdout), (1, b""))
                self.assertIn(f"windowed_sum: {message}", outcome.stderr)

    def test_a_bad_flag_exits_1_and_help_exits_0(self) -> None:
        message = 'windowed_sum: --window: "0s" is too short; the least is 1ms\n'
        self.assertEqual(run([PROGRAM], HEADER, ["--window", "0s"]), (1, b"", message))
        outcome = run([PROGRAM], HEADER, ["--help"])
        self.assertEqual(outcome.status, 0)
        self.assertIn(b"--lateness", outcome.stdout)

    def test_a_window_is_printed_while_stdin_stays_open_and_quiet(self) -> None:
        for mode in MODES:
            with self.subTest(mode), reading_stdin([*HOURLY, "--epochs", mode]) as session:
                session.stdin.write(HEADER + b"a,0,1.5\nb,5400,2\nb,54")
                self.assertEqual(session.stdout.readline(), OUTPUT_HEADER)
                self.assertEqual(session.stdout.readline(), b"1970-01-01T00:00:00Z,a,1,1.5,1.5\n")
                session.stdin.write(b"01,3\n")
                session.stdin.close()
                self.assertEqual(session.stdout.read(), b"1970-01-01T01:00:00Z,b,2,5,3\n")
                self.assertEqual(session.process.wait(), 0)

    def test_a_bad_row_exits_1_while_stdin_stays_open(self) -> None:
        for mode in MODES:
            with self.subTest(mode), reading_stdin([*HOURLY, "--epochs", mode]) as session:
                session.stdin.write(HEADER + b"a,0,1\na,soon,2\n")
                self.assertEqual(session.process.wait(), 1)
                self.assertIn(b'line 3, column "time": "soon"', session.stderr.read())

    def test_the_windows_that_closed_before_a_bad_row_are_printed(self) -> None:
        for mode in MODES:
            with self.subTest(mode):
                flags = [*HOURLY, "--epochs", mode, "--state-latency", "5ms"]
                outcome = run([PROGRAM], HEADER + b"a,0,1\na,5400,2\na,soon,3\n", flags)
                self.assertEqual(outcome.status, 1)
                self.assertEqual(outcome.stdout, OUTPUT_HEADER + b"1970-01-01T00:00:00Z,a,1,1,1\n")

    def test_a_failed_write_exits_1_while_stdin_stays_open(self) -> None:
        for mode in MODES:
            with self.subTest(mode), open("/dev/full", "wb") as full:
                with reading_stdin([*HOURLY, "--epochs", mode], stdout=full.fileno()) as session:
                    session.stdin.write(HEADER + b"a,0,1\na,5400,2\n")
                    self.assertEqual(session.process.wait(), 1)
                    self.assertIn(b"cannot write the output", session.stderr.read())


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
