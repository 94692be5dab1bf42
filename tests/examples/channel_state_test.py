"""The channel_state example from end to end. Takes its path."""

import resource
import signal
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

PROGRAM = sys.argv.pop(1)
GOLDEN = Path(__file__).parents[1] / "channel_format" / "golden_v1.channels"
SMALL = ("--subtasks", "3", "--per-file", "2", "--checkpoints", "1")


def run(
    folder: object, *flags: str, before: Callable[[], None] | None = None
) -> subprocess.CompletedProcess[str]:
    command = [PROGRAM, "--dir", str(folder), *flags]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, timeout=120, preexec_fn=before
    )


def limit_file_size() -> None:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))


class ChannelState(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_each_run_leaves_just_its_own_files(self) -> None:
        target = self.folder / "not there" / "yet é"
        for flags, files in (((), 12), (("--per-file", "1"), 60), (SMALL, 2)):
            done = run(target, *flags)
            self.assertEqual((done.returncode, done.stderr), (0, ""))
            summary = rf"^{files} files .*\n(.* MiB/s\n){{2}}all \d+ bytes match"
            self.assertRegex(done.stdout, summary)
            self.assertEqual([p.read_bytes()[:8] for p in target.iterdir()], [b"TGCHANNL"] * files)

    def test_files_that_are_not_its_own_stay(self) -> None:
        others = {"notes": b"mine", "channels-1": b"", "channels-7-of-a-job": GOLDEN.read_bytes()}
        for name, data in others.items():
            (self.folder / name).write_bytes(data)
        done = run(self.folder, *SMALL)
        self.assertEqual(done.returncode, 0)
        self.assertIn("entries: 3", done.stderr)
        self.assertEqual({name: (self.folder / name).read_bytes() for name in others}, others)
        self.assertEqual(len(list(self.folder.iterdir())), 5)

    def test_a_full_disk_is_reported_and_the_earlier_run_stays(self) -> None:
        run(self.folder, *SMALL)
        earlier = sorted(self.folder.iterdir())
        done = run(self.folder, *SMALL, before=limit_file_size)
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertRegex(done.stderr, r"channels-1-.*too large")
        self.assertEqual(sorted(self.folder.iterdir()), earlier)

    def test_a_file_is_no_directory(self) -> None:
        (self.folder / "file").write_text("mine")
        for target in (self.folder / "file", self.folder / "file" / "below"):
            done = run(target)
            self.assertEqual(done.returncode, 1)
            self.assertIn(f"cannot use '{target}' as a directory", done.stderr)

    def test_a_bad_value_names_its_flag_and_makes_nothing(self) -> None:
        cases = [(f, v) for f in ("--subtasks", "--per-file", "--checkpoints") for v in ("0", "x")]
        for flag, value in (*cases, ("--subtasks", "1001"), ("--checkpoints", str(2**64 - 1))):
            done = run(self.folder / "new", flag, value)
            self.assertEqual(done.returncode, 1)
            self.assertIn(flag, done.stderr)
        self.assertIn("--dir", run("").stderr)
        self.assertEqual(list(self.folder.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
