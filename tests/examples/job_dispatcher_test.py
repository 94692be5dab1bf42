"""The job_dispatcher example from end to end, with real kills. Takes its path."""

import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = sys.argv.pop(1)


def ids_in(output: str) -> list[int]:
    return [int(line.removeprefix("ran ")) for line in output.splitlines()]


class JobDispatcher(unittest.TestCase):
    def setUp(self) -> None:
        self.store = Path(self.enterContext(tempfile.TemporaryDirectory())) / "a b" / "store"

    def command(self, jobs: object) -> list[str]:
        return [PROGRAM, "--store", str(self.store), "--jobs", str(jobs)]

    def start(self, jobs: int) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen(self.command(jobs), stdout=pipe, stderr=pipe, text=True)

    def finish(self, jobs: object, status: int = 0) -> tuple[list[int], str]:
        done = subprocess.run(
            self.command(jobs), capture_output=True, text=True, check=False, timeout=120
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return sorted(ids_in(done.stdout)), done.stderr

    def stored(self, suffix: str) -> set[int]:
        return {int(path.stem) for path in self.store.glob(f"results/*.{suffix}")}

    def assert_all_clean(self, jobs: int) -> None:
        self.assertEqual(self.stored("tg-result"), set(range(1, jobs + 1)))
        self.assertEqual(self.stored("tg-clean"), self.stored("tg-result"))
        self.assertEqual(list(self.store.glob("scratch/job-*")), [])

    def test_each_job_runs_once_however_the_store_is_reached(self) -> None:
        self.assertEqual(self.finish(20)[0], list(range(1, 21)))
        self.assertEqual(self.finish(20), ([], "new=0 known=20 recovered=0\n"))
        self.store = self.store.rename(self.store.with_name("moved")) / ".." / "moved"
        self.assertEqual(self.finish(22)[0], [21, 22])
        self.assert_all_clean(22)

    def test_no_recorded_job_runs_again_after_a_kill(self) -> None:
        for lines in (0, 1, 2, 5, 9, 20):
            recorded = self.stored("tg-result")
            with self.start(1_000_000) as child:
                assert child.stdout is not None
                output = "".join(child.stdout.readline() for _ in range(lines))
                child.kill()
                printed = ids_in(output + child.stdout.read())
            self.assertEqual(child.returncode, -signal.SIGKILL)
            self.assertEqual(len(printed), len(set(printed) - recorded))
            self.assertLessEqual(set(printed), self.stored("tg-result"))

        recorded = self.stored("tg-result")
        jobs = max(recorded) + 10
        self.assertEqual(self.finish(jobs)[0], sorted(set(range(1, jobs + 1)) - recorded))
        self.assert_all_clean(jobs)

    def test_an_owed_clean_up_finishes_even_if_its_job_is_not_submitted(self) -> None:
        self.finish(5)
        (self.store / "results/4.tg-clean").unlink()
        (self.store / "scratch/job-4.tmp").write_text("working\n")
        self.assertEqual(self.finish(1), ([], "new=0 known=1 recovered=1\n"))
        self.assert_all_clean(5)

    def test_dispatchers_on_one_store_share_the_jobs(self) -> None:
        children = [self.start(100) for _ in range(3)]
        printed = [each for child in children for each in ids_in(child.communicate(timeout=120)[0])]
        self.assertEqual([child.returncode for child in children], [0, 0, 0])
        self.assertEqual(sorted(printed), list(range(1, 101)))
        self.assert_all_clean(100)

    def test_a_damaged_result_is_named_once_and_its_job_does_not_run(self) -> None:
        self.finish(3)
        (self.store / "results/1.tg-clean").unlink()
        for name in ("1.tg-result", "2.tg-result", "notes.txt"):
            (self.store / "results" / name).write_text("garbage")
        printed, errors = self.finish(5, status=1)
        self.assertEqual(printed, [4, 5])
        self.assertEqual([errors.count(f"{n}.tg-result") for n in (1, 2, 3)], [1, 1, 0])
        self.assertEqual((self.store / "results/notes.txt").read_text(), "garbage")

    def test_bad_arguments_name_their_cause(self) -> None:
        self.assertIn("--jobs", self.finish("many", status=1)[1])
        self.store.parent.mkdir()
        self.store.write_text("mine")
        self.assertIn(str(self.store), self.finish(1, status=1)[1])
        self.assertEqual(self.store.read_text(), "mine")


if __name__ == "__main__":
    unittest.main()
