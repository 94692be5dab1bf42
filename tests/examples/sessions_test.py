"""Holds sessions against a model that sorts all the rows, also when it is killed with SIGKILL.

Usage: sessions_test.py SESSIONS [unittest arguments]
"""
import csv
import io
import random
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

from sensor_streams import AWKWARD_KEYS, MARCH_2024_MS
from windowed_sum_reference import iso

PROGRAM = sys.argv.pop(1)
DEADLINE_SECONDS = 120  # reached only by a program that hangs
MINUTE = 60_000
GAP, WINDOW, LATENESS = 10 * MINUTE, 60 * MINUTE, 15 * MINUTE
HEADER = "window_start,group,sessions,rows\n"

Row = tuple[str, int | None, str]


def as_csv(rows: list[tuple[object, ...]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def file_of(rows: list[Row]) -> bytes:
    spelt = [(user, "" if ms is None else iso(ms), site) for user, ms, site in rows]
    return as_csv([("user", "time", "site"), *spelt])


def random_rows(seed: int, count: int) -> list[Row]:
    """Whole minutes, so that many rows are exactly a gap apart or exactly at the lateness."""
    rng = random.Random(seed)
    groups = [each for each in AWKWARD_KEYS if "\n" not in each]
    rows: list[Row] = []
    now = MARCH_2024_MS
    for _ in range(count):
        now += MINUTE * rng.choices([0, 1, 200], [60, 39, 1])[0]
        ms = None if rng.random() < 0.03 else now - MINUTE * rng.randrange(20)
        rows.append((rng.choice("abc"), ms, rng.choice(groups if rng.random() < 0.3 else "xy")))
    return rows


def model(rows: list[Row]) -> tuple[bytes, bytes, str]:
    """The output, the late rows and the summary."""
    times: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    late = []
    newest = 0
    for line, (user, ms, site) in enumerate(rows, 2):
        if ms is not None and ms < newest - LATENESS:
            late.append((line, user, iso(ms), site))
        elif ms is not None:
            times[user, site].append(ms)
            newest = max(newest, ms)

    sessions: Counter[tuple[int, str]] = Counter()
    sizes: Counter[tuple[int, str]] = Counter()
    for (_, site), all_times in times.items():
        all_times.sort()
        first = 0
        for index, ms in enumerate(all_times, 1):
            if index == len(all_times) or all_times[index] - ms > GAP:
                window = ((ms + GAP) // WINDOW * WINDOW, site)
                sessions[window] += 1
                sizes[window] += index - first
                first = index

    lines = [(iso(each[0]), each[1], sessions[each], sizes[each]) for each in sorted(sessions)]
    untimed = sum(ms is None for _, ms, _ in rows)
    summary = f"rows={len(rows)} late={len(late)} untimed={untimed} windows={len(lines)}\n"
    return HEADER.encode() + as_csv(lines), as_csv([("line", "key", "time", "group"), *late]), summary


class SessionsTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.input = self.folder / "in.csv"
        self.output = self.folder / "out.csv"
        self.late = self.folder / "late.csv"

    def command(self, *flags: str) -> list[str]:
        words = "--key user --time time --group site --gap 10m --window 1h --lateness 15m".split()
        words += ["--input", str(self.input), "--output", str(self.output)]
        words += ["--checkpoint-dir", str(self.folder / "checkpoints"), *flags]
        chosen = dict(zip(words[::2], words[1::2]))  # a later flag replaces an earlier one
        return [PROGRAM, *(word for flag in chosen.items() for word in flag if word)]

    def run_job(self, *flags: str, status: int = 0) -> str:
        done = subprocess.run(
            self.command(*flags), capture_output=True, check=False, timeout=DEADLINE_SECONDS
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr.decode()

    def written(self) -> bytes:
        return self.output.read_bytes() if self.output.exists() else b""

    def kill_after(self, start_of_input: bytes, *flags: str) -> None:
        """The input stays open, so the job is still running when its output has grown."""
        before = max(len(self.written()), len(HEADER))
        deadline = time.monotonic() + DEADLINE_SECONDS
        command = self.command("--input", "-", "--checkpoint-every", "1ms", *flags)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as job:
            assert job.stdin and job.stderr
            try:
                job.stdin.write(start_of_input)
                job.stdin.flush()
                while job.poll() is None and len(self.written()) <= before:
                    self.assertLess(time.monotonic(), deadline)
                    with suppress(subprocess.TimeoutExpired):
                        job.wait(0.002)
            finally:
                job.kill()
            self.assertEqual(job.wait(), -signal.SIGKILL, job.stderr.read())

    def assert_refused(self, reason: str, *flags: str) -> None:
        before = self.written()
        self.assertRegex(self.run_job(*flags, status=1), reason)
        self.assertEqual(self.written(), before)

    def test_the_edges_of_a_gap_a_window_and_the_lateness(self) -> None:
        self.input.write_text(
            "user,time,site\n"
            "ann,2024-03-01T00:00:00,x\n"
            "ann,2024-03-01T00:10:00,x\n"  # exactly the gap
            "ann,2024-03-01T00:20:00.001,x\n"
            "ann,2024-03-01T00:30:00,y\n"
            "ann,2024-03-01T00:50:00,y\n"  # its session ends at 01:00, in the next window
            "ann,2024-03-01T00:40:00,y\n"  # joins two sessions
            "bob,2024-03-01T00:35:00,x\n"  # exactly the lateness
            "bob,2024-03-01T00:34:59.999,x\n"
            "bob,NA,x\n"
        )
        summary = self.run_job("--late", str(self.late))
        self.assertEqual(summary, "rows=9 late=1 untimed=1 windows=2\n")
        self.assertEqual(
            self.output.read_text(),
            HEADER + "2024-03-01T00:00:00Z,x,3,4\n2024-03-01T01:00:00Z,y,1,3\n",
        )
        self.assertEqual(
            self.late.read_text(), "line,key,time,group\n9,bob,2024-03-01T00:34:59.999Z,x\n"
        )

    def test_it_equals_the_model_with_any_subtasks(self) -> None:
        for seed, subtasks in enumerate(["1", "2", "7"]):
            rows = random_rows(seed, 3000)
            output, _, summary = model(rows)
            self.input.write_bytes(file_of(rows))
            anew = ["--overwrite", "", "--checkpoint-dir", str(self.folder / subtasks)]
            self.assertEqual(self.run_job(*anew, "--subtasks", subtasks), summary)
            self.assertEqual(self.written(), output)

    def test_it_survives_kills_and_rescales(self) -> None:
        rows = random_rows(seed=9, count=12_000)
        output, late, summary = model(rows)
        data = file_of(rows)
        for fifths, subtasks in enumerate(["3", "1", "5", "2"], 1):
            start = data[: len(data) * fifths // 5]
            self.kill_after(start, "--subtasks", subtasks, "--late", str(self.late))
            self.assertTrue(output.startswith(self.written()))
        self.input.write_bytes(data)
        for _ in range(2):  # the second run finds the job finished
            said = self.run_job("--late", str(self.late))
            self.assertRegex(said, rf"\Aresuming from checkpoint \d+\n{summary}\Z")
            self.assertEqual(self.written(), output)
            self.assertEqual(self.late.read_bytes(), late)

    def test_it_refuses_to_resume_as_another_job(self) -> None:
        rows = random_rows(seed=3, count=500)
        self.input.write_bytes(file_of(rows))
        self.run_job()
        for flag, value in [("--gap", "11m"), ("--group", "user"), ("--late", str(self.late))]:
            self.assert_refused(flag, flag, value)
        self.assertFalse(self.late.exists())
        self.assert_refused("no checkpoint", "--checkpoint-dir", str(self.folder / "mistyped"))
        for other in (rows[1:], rows + rows[-1:]):
            self.input.write_bytes(file_of(other))
            self.assert_refused("different input")

    def test_no_file_may_be_two_things(self) -> None:
        self.input.write_bytes(file_of([]))
        self.assert_refused("--output is the input", "--output", str(self.input), "--overwrite", "")
        self.assert_refused("--late is the input", "--late", str(self.input), "--overwrite", "")
        self.assert_refused("one file", "--late", str(self.output))
        self.assert_refused('no column is named "team"', "--group", "team")
        self.assertEqual(list(self.folder.iterdir()), [self.input])
        self.assertEqual(self.run_job(), "rows=0 late=0 untimed=0 windows=0\n")
        self.assertEqual(self.output.read_text(), HEADER)

    def test_an_untidy_file_with_a_stray_time_and_a_formula(self) -> None:
        self.input.write_text(
            "Visits\r\n\r\nUser;Time;Site\r\nann;01/03/2024 00:00;=1+1\r\n;;\r\n"
            "ann;01/03/2204 00:01;1.500\r\nann;01/03/2024 00:02;=1+1\r\n",
            encoding="utf-16",
        )
        said = self.run_job("--time-format", "%d/%m/%Y %H:%M")
        self.assertRegex(said, r"line 6: 2204.* ahead of the rest.*\nrows=3 late=0 untimed=0")
        self.assertEqual(
            self.output.read_text(),
            HEADER + "2024-03-01T00:00:00Z,'=1+1,1,2\n2204-03-01T00:00:00Z,1.500,1,1\n",
        )

    def test_it_fails_if_most_rows_are_late_and_names_a_lateness_that_keeps_them(self) -> None:
        newest_first = [("ann", MARCH_2024_MS - hours * WINDOW, "x") for hours in range(4)]
        self.input.write_bytes(file_of([*newest_first]))
        for _ in range(2):
            self.assertRegex(self.run_job(status=1), "3 of 4 timed rows were late.*--lateness 3h")
        anew = ["--overwrite", "", "--checkpoint-dir", str(self.folder / "new")]
        self.assertIn("late=0", self.run_job(*anew, "--lateness", "3h"))

    def test_a_bad_row_stops_the_job_until_it_is_mended(self) -> None:
        rows = random_rows(seed=4, count=600)
        data = file_of(rows)
        self.input.write_bytes(file_of(rows[:300]) + b"ann,soon,x\n")
        self.assertIn('line 302, column "time": "soon"', self.run_job(status=1))
        self.input.write_bytes(data)
        self.assertIn("resuming", self.run_job())
        self.assertEqual(self.written(), model(rows)[0])


if __name__ == "__main__":
    unittest.main()
