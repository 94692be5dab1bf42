"""The copy_files example from end to end. Takes its path, and runs under .scripts/with_minio."""

import os
import pty
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROGRAM = sys.argv.pop(1)
TREE = {"empty": b"", "a b+c%20'*": b"1", "deep/er/é": b"22", ".dot": os.urandom(300_000)}


def copy(source: object, to: object, copier: str = "auto") -> subprocess.CompletedProcess[str]:
    command = [PROGRAM, "--from", str(source), "--to", str(to), "--copier", copier]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


def contents(root: Path) -> dict[str, bytes]:
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


class StallingStore(BaseHTTPRequestHandler):
    """Lists one object, and stops in the middle of sending it."""

    stalled = threading.Event()

    def do_GET(self) -> None:
        listing = "list-type" in self.path
        body = b"<ListBucketResult><Contents><Key>p/f</Key><Size>1000</Size></Contents>"
        body += b"<IsTruncated>false</IsTruncated></ListBucketResult>"
        self.send_response(200)
        self.send_header("Content-Length", str(len(body) if listing else 1000))
        self.end_headers()
        self.wfile.write(body)
        if not listing:
            self.stalled.set()
            self.rfile.read()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class CopyFiles(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.target = self.folder / "source", self.folder / "target"
        for name, data in TREE.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_bytes(data)

    def test_a_tree_survives_every_direction_with_every_copier(self) -> None:
        for copier in ("auto", "stream", "s5cmd"):
            with self.subTest(copier):
                bucket, local = f"s3://tidegate-test/{copier}", self.folder / copier
                stops = [self.source, f"{bucket}/1", f"{bucket}/2/", local / "1", local / "2"]
                for source, to in zip(stops, stops[1:]):
                    done = copy(source, to, copier)
                    self.assertEqual((done.returncode, done.stderr), (0, ""))
                    self.assertRegex(done.stdout, r"^4 files, 300003 bytes in .* MiB/s\n$")
                self.assertEqual(contents(local / "2"), TREE)

    def test_a_failure_names_the_file_and_the_cause(self) -> None:
        (self.target / "empty").mkdir(parents=True)
        done = copy(self.source, self.target)
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r"target/empty.*directory")
        self.assertIn("3 copied, 1 failed", done.stderr)
        self.assertEqual(contents(self.target).keys(), TREE.keys() - {"empty"})

    def test_a_destination_that_leads_back_to_the_source_is_refused(self) -> None:
        (self.source / "source").mkdir()
        (self.source / "source/empty").write_text("inner")
        self.target.symlink_to(self.folder)
        done = copy(self.source, self.target)
        self.assertEqual(done.returncode, 1)
        self.assertIn("is the same file as the source", done.stderr)
        self.assertEqual((self.source / "empty").read_text(), "")

    def test_files_and_folders_keep_their_permissions(self) -> None:
        self.addCleanup(os.umask, os.umask(0o022))
        modes = {".dot": 0o600, "empty": 0o755, "deep": 0o700}
        for name, mode in modes.items():
            (self.source / name).chmod(mode)
        for copier in ("auto", "stream", "s5cmd"):
            target = self.target / copier
            self.assertEqual(copy(self.source, target, copier).returncode, 0)
            self.assertEqual({n: (target / n).stat().st_mode & 0o777 for n in modes}, modes)

    def test_a_download_over_a_private_file_is_private(self) -> None:
        bucket = "s3://tidegate-test/private"
        self.assertEqual(copy(self.source, bucket).returncode, 0)
        (self.source / ".dot").chmod(0o600)
        for copier in ("auto", "stream", "s5cmd"):
            self.assertEqual(copy(bucket, self.source, copier).returncode, 0)
            self.assertEqual((self.source / ".dot").stat().st_mode & 0o777, 0o600, copier)

    def test_one_file_that_fails_does_not_stop_a_transfer(self) -> None:
        (self.source / "broken").symlink_to("nowhere")
        for copier in ("auto", "stream", "s5cmd"):
            with self.subTest(copier):
                bucket, target = f"s3://tidegate-test/partly-{copier}", self.target / copier
                self.assertRegex(copy(self.source, bucket, copier).stderr, "broken.*\n.*4 copied")
                (target / ".dot").mkdir(parents=True)
                self.assertRegex(copy(bucket, target, copier).stderr, "dot.*\n.*3 copied, 1 failed")

    def test_a_mistyped_address_does_not_become_a_folder(self) -> None:
        for address in ("s3:/bucket/prefix", "gs://bucket"):
            command = [Path(PROGRAM).resolve(), "--from", "source", "--to", address]
            done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
            self.assertEqual(done.returncode, 1)
            self.assertIn(b"s3://BUCKET/PREFIX", done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [self.source])

    def test_a_source_that_is_no_tree_is_refused(self) -> None:
        for source in (self.folder / "none", self.source / "empty", "s3://tidegate-test/none"):
            done = copy(source, self.target)
            self.assertEqual(done.returncode, 1)
            self.assertIn(str(source), done.stderr)

    def test_a_terminal_shows_progress(self) -> None:
        screen, terminal = pty.openpty()
        command = [PROGRAM, "--from", str(self.source), "--to", str(self.target)]
        subprocess.run(command, stdout=terminal, stderr=terminal, check=True, timeout=120)
        self.assertRegex(os.read(screen, 4096).decode(), r"\[#* *\] +\d+%  \d of 4 files")

    def test_ctrl_c_leaves_no_partial_file(self) -> None:
        with ThreadingHTTPServer(("127.0.0.1", 0), StallingStore) as store:
            threading.Thread(target=store.serve_forever, daemon=True).start()
            settings = {**os.environ, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.server_port}"}
            command = [PROGRAM, "--from", "s3://bucket/p", "--to", str(self.target)]
            with subprocess.Popen(command, env=settings) as program:
                self.assertTrue(StallingStore.stalled.wait(120))
                program.send_signal(signal.SIGINT)
                self.assertEqual(program.wait(120), 130)
            store.shutdown()
        self.assertEqual(contents(self.target), {})


if __name__ == "__main__":
    unittest.main()
