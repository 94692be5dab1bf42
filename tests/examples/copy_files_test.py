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
