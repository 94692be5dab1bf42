#!/usr/bin/env python3
"""Runs windowed_sum as a user would, and holds it against the one-row-at-a-time reference.

Usage: windowed_sum_test.py WINDOWED_SUM SAMPLE_STREAM [unittest arguments]
"""
import io
import itertools
import random
import re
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
Tuning = tuple[str, int, str]  # a mode, the most rows in flight, and the store's latency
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

    def check(self, data: bytes, flags: list[str], *tunings: Tuning) -> Outcome:
        """Compares the program with the reference, under each tuning or else the default one."""
        expected = self.reference(data, flags)
        for mode, limit, latency in tunings or [("parallel", 6000, "0ms")]:
            tuning = ["--epochs", mode, "--max-in-flight", str(limit), "--state-latency", latency]
            with self.subTest(flags=flags + tuning):
                self.assert_same(run([PROGRAM], data, flags + tuning), expected)
        return expected

    def test_a_long_stream_gives_the_reference_result_under_every_limit(self) -> None:
        limits = [("serial", 1), ("serial", 50), ("parallel", 2), ("parallel", 6000)]
        tunings = [(mode, limit, "0ms") for mode, limit in limits]
        expected = self.check(stream(seed=1, rows=1500), HOURLY, *tunings)
        self.assertRegex(expected.stderr, r"rows=1500 late=[1-9]\d+ untimed=[1-9]\d+")

    def test_a_slow_store_does_not_change_the_result(self) -> None:
        tunings = [("parallel", 1, "1ms"), ("serial", 7, "1ms"), ("parallel", 6000, "2ms")]
        self.check(stream(seed=2, rows=60), HOURLY, *tunings)

    def test_any_window_and_lateness_give_the_reference_result(self) -> None:
        shapes = [("1ms", "15m"), ("1500ms", "20m"), ("37m", "0ms"), ("10m", "3h"), ("1d", "31d")]
        for seed, (window, lateness) in enumerate(shapes, 3):
            with self.subTest(seed=seed):
                across_1970 = stream(seed, rows=150, start_ms=-6_000_000)
                flags = ["--window", window, "--lateness", lateness]
                self.check(across_1970, flags, (MODES[seed % 2], 3 if seed < 6 else 6000, "0ms"))

    def test_a_window_closes_exactly_when_its_lateness_has_passed(self) -> None:
        data = HEADER + b"a,5399,1\na,0,2\nb,5400,4\na,3599,8\na,3600,16\n"
        expected = self.check(data, HOURLY, *((mode, 6000, "0ms") for mode in MODES))
        self.assertEqual(expected.stderr, "rows=5 late=1 untimed=0 windows=3\n")

    def test_sums_may_overflow_or_be_undefined(self) -> None:
        data = HEADER + b"a,1,1e308\na,2,1e308\nb,1,inf\nb,2,-inf\nc,1,nan\nd,1,-0\ne,1,NA\n"
        self.check(data, HOURLY)

    def test_a_table_without_timed_rows_prints_only_the_header(self) -> None:
        for data in (HEADER, HEADER + b"a,,1\n"):
            self.assertEqual(self.check(data, HOURLY).stdout, OUTPUT_HEADER)

    def test_the_sample_stream_has_two_dozen_windows_and_late_rows(self) -> None:
        data = subprocess.run([SAMPLE_STREAM], capture_output=True, check=True).stdout
        expected = self.check(data, HOURLY)
        self.assertRegex(expected.stderr, r"late=[1-9]\d* untimed=0 windows=24\n")

    def test_a_file_as_people_save_it_gives_the_same_result(self) -> None:
        clean = stream(seed=8, rows=40)
        header, body = clean.split(b"\n", 1)
        forms = {
            "byte-order mark": b"\xef\xbb\xbf" + clean,
            "UTF-16": clean.decode().encode("utf-16"),
            "CRLF": clean.replace(b"note\n", b"note\r\n").replace(b"ok\n", b"ok\r\n"),
            "no final line end": clean.rstrip(),
            "semicolons": stream(seed=8, rows=40, separator=";"),
            "tabs": stream(seed=8, rows=40, separator="\t"),
            "empty rows": clean.replace(b"ok\n", b"ok\n\n,,,\n"),
            "title": b"Readings; March, 2024\n\n" + clean,
            "letter case": header.upper() + b"\n" + body,
        }
        expected = self.reference(clean, HOURLY)
        for name, data in forms.items():
            with self.subTest(name):
                self.assert_same(run([PROGRAM], data, HOURLY), expected)

    def test_a_mistyped_year_is_named_and_makes_no_row_late(self) -> None:
        rows = [b"a,2024-05-01T10:0%d,1\n" % minute for minute in range(3)]
        windows = b"2024-05-01T10:00:00Z,a,3,3,1\n2204-05-01T10:00:00Z,b,1,7,7\n"
        for place in range(len(rows) + 1):
            with self.subTest(place=place):
                body = [*rows[:place], b"b,2204-05-01T10:00,7\n", b"c,,1\n", *rows[place:]]
                outcome = run([PROGRAM], HEADER + b"".join(body), HOURLY)
                self.assertEqual(outcome[:2], (0, OUTPUT_HEADER + windows))
                note, summary = outcome.stderr.splitlines()
                self.assertRegex(note, f"^line {place + 2}: 2204-05-01T10:00:00Z is more than")
                self.assertEqual(summary, "rows=5 late=0 untimed=1 windows=2")

    def test_only_the_first_hundred_strays_are_named(self) -> None:
        data = HEADER + b"a,2204-05-01,1\na,2024-05-01,1\na,2024-05-01,1\n" * 103
        notes = run([PROGRAM], data, HOURLY).stderr.splitlines()
        self.assertEqual(len(notes), 102)
        self.assertRegex(notes[-2], "^3 more rows")

    def test_max_jump_says_how_far_ahead_a_stray_is(self) -> None:
        data = HEADER + b"a,2024-05-01,1\na,2024-05-09,1\na,2024-05-02,1\n"
        self.assertIn("late=1", self.check(data, HOURLY).stderr)
        outcome = run([PROGRAM], data, [*HOURLY, "--max-jump", "6d"])
        self.assertRegex(outcome.stderr, "^line 3: .*\nrows=3 late=0")

    def test_a_stream_with_long_pauses_gives_the_reference_result(self) -> None:
        days = ["01-01", "03-01", "02-28", "06-01", "06-01", "09-01", "12-01"]
        data = HEADER + "".join(f"a,2024-{day},1\n" for day in days).encode()
        self.assertIn("late=1", self.check(data, HOURLY).stderr)

    def test_a_run_fails_only_if_most_timed_rows_were_late(self) -> None:
        half = HEADER + b"a,2024-05-19,1\na,2024-05-18,1\na,,1\na,,1\n"
        self.check(half, ["--window", "1d"])
        outcome = run([PROGRAM], half + b"a,2024-05-10,1\n", ["--window", "1d"])
        self.assertEqual(outcome.status, 1)
        self.assertRegex(outcome.stderr, "2 of 3 timed rows were late.* --lateness 9d,")

    def test_the_lateness_that_a_failed_run_names_keeps_every_row(self) -> None:
        rng = random.Random(9)
        flags = ["--window", "1h", "--max-jump", "5d"]
        # Newest first, from a first row that is a stray or not, and that a longer lateness believes
        # or does not.
        for days_ahead in (1, 7, 12, 60_000):
            with self.subTest(days_ahead=days_ahead):
                times = sorted((rng.randrange(10 * 86400) for _ in range(30)), reverse=True)
                times.insert(0, times[0] + days_ahead * 86400)
                data = HEADER + b"".join(b"a,%d,1\n" % (1_700_000_000 + time) for time in times)
                lateness = re.findall(r"--lateness (\d+)d", run([PROGRAM], data, flags).stderr)[0]
                self.assertLessEqual(int(lateness), 22)
                outcome = run([PROGRAM], data, [*flags, "--lateness", lateness + "d"])
                self.assertEqual(outcome.status, 0)
                self.assertIn("rows=31 late=0", outcome.stderr)

    def test_an_untidy_export_is_read_whichever_way_it_writes_its_times(self) -> None:
        export = "\ufeffSales\r\n\r\nSensor; Time ;Reading\r\nn;;1\r\nn; {} ;1,5\r\n;;\r\nn;{};2,25"
        forms = [
            ("20240301", "20240301", "auto"),
            ("20240301003000", "20240301004500", "auto"),
            ("1709253000000000", "1709253900000000", "auto"),
            ("1709253000,5", "1709253900.25", "auto"),
            ("45352", "45352,03125", "serial"),
            ("01.03.2024 00:30", "1.3.2024 0:45", "%d.%m.%Y %H:%M"),
        ]
        for first, second, time_format in forms:
            with self.subTest(first):
                data = export.format(first, second).encode()
                outcome = run([PROGRAM], data, [*HOURLY, "--time-format", time_format])
                window = b"2024-03-01T00:00:00Z,n,2,3.75,2.25\n"
                self.assertEqual(outcome[:2], (0, OUTPUT_HEADER + window))
                if time_format != "auto":
                    self.assertRegex(run([PROGRAM], data, HOURLY).stderr, "line 5.*--time-format")

    def test_a_key_is_not_written_as_a_formula_unless_keys_are_raw(self) -> None:
        data = HEADER + b"=1+1,0,1\n-5,0,1\n"
        raw = self.reference(data, HOURLY)
        self.assert_same(run([PROGRAM], data, [*HOURLY, "--raw-keys"]), raw)
        self.assertEqual(run([PROGRAM], data, HOURLY).stdout, raw.stdout.replace(b",=", b",'="))

    def test_bad_input_exits_1_and_names_the_line_the_column_and_the_text(self) -> None:
        messages = {
            b"a,01/02/2024,1\n": 'line 3, column "time": "01/02/2024" is ambiguous',
            b'a,1,"1,5"\n': 'line 3, column "reading": "1,5" is not a number',
            b"a,1,1,5\n": 'line 3, column 4: "5" is beyond',
            b"a,1\n": 'line 3, column "time": "1" ends the row',
            b"\xe9,1,1\n": 'line 3, column "sensor": "\\xe9" is not valid text',
            b'"a,1,1\n': 'line 3, column "sensor": "a,1,1\\n" has no closing quote',
        }
        for mode, (line, message) in zip(itertools.cycle(MODES), messages.items()):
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
