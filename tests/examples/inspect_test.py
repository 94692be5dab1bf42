"""Looks inside exactly_once's checkpoints, and moves that job between back ends by savepoints.

Usage: inspect_test.py INSPECT EXACTLY_ONCE [unittest arguments]
It runs under with_minio and with_redis. TIDEGATE_SANITIZE names the programs' sanitizers, if any.
"""
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

INSPECT = sys.argv.pop(1)
EXACTLY_ONCE = sys.argv.pop(1)
REDIS = os.environ["TIDEGATE_TEST_REDIS"]
MINIO = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
# Debian's RocksDB is not instrumented, so ThreadSanitizer cannot see how its threads synchronise.
ON_DISK = "memory" if os.environ.get("TIDEGATE_SANITIZE") == "thread" else "rocksdb"
DEADLINE_SECONDS = 120  # reached only by a program that hangs
KEYS = 100
HEADER = b"k,t,v\n"
# The long key makes the state too large for a manifest, so that it has a file.
NAMES = [*(b"key %d" % n for n in range(KEYS - 1)), b"long" * 6000]
FIRST_HOUR = b"".join(b"%s,2024-01-01T00:10:00Z,%d\n" % (name, n) for n, name in enumerate(NAMES))
LATER = b"a,2024-01-01T01:00:00Z,1\na,2024-01-01T02:00:00Z,2\n"
START = 1704067200000


class LateStore(ThreadingHTTPServer):
    """Passes reads on to MinIO, but answers the next `empty_listings` listings with no files."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), LateStoreHandler)
        self.empty_listings = 0


class LateStoreHandler(BaseHTTPRequestHandler):
    server: LateStore

    def do_GET(self) -> None:
        if "list-type" in self.path and self.server.empty_listings > 0:
            self.server.empty_listings -= 1
            empty = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
            self.answer(200, [("Content-Length", str(len(empty)))], empty)
            return
        with closing(HTTPConnection(MINIO)) as minio:
            minio.request(self.command, self.path, headers=dict(self.headers))
            reply = minio.getresponse()
            self.answer(reply.status, reply.getheaders(), reply.read())

    do_HEAD = do_GET

    def answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in [*headers, ("Connection", "close")]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class InspectTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.environment = {**os.environ, "TMPDIR": str(self.folder)}
        self.output = self.folder / "out.csv"

    def call(self, *command: str, stdin: bytes = b"", status: int = 0) -> tuple[str, str]:
        done = subprocess.run(command, input=stdin, capture_output=True, check=False,
                              cwd=self.folder, env=self.environment, timeout=DEADLINE_SECONDS)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout.decode(), done.stderr.decode()

    def look(self, *flags: str) -> Any:
        return json.loads(self.call(INSPECT, *flags, "--redis", REDIS, "--json")[0])

    def job(self, directory: str, *flags: str) -> list[str]:
        return [EXACTLY_ONCE, "--input", "-", "--key", "k", "--time", "t", "--value", "v",
                "--window", "1h", "--output", str(self.output), "--checkpoint-dir", directory,
                "--checkpoint-every", "5ms", *flags]

    @contextmanager
    def with_open_windows(self, directory: str, *flags: str) -> Iterator[None]:
        """The job runs, and has a checkpoint of the first hour's rows. It is killed afterwards."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        with subprocess.Popen(self.job(directory, *flags), stdin=subprocess.PIPE, cwd=self.folder,
                              env=self.environment) as job:
            try:
                assert job.stdin
                job.stdin.write(HEADER + FIRST_HOUR)
                job.stdin.flush()
                while not self.has_first_hour(directory):
                    self.assertIsNone(job.poll())
                    self.assertLess(time.monotonic(), deadline)
                    with suppress(subprocess.TimeoutExpired):
                        job.wait(0.02)
                yield
            finally:
                job.kill()

    def has_first_hour(self, directory: str) -> bool:
        done = subprocess.run([INSPECT, directory, "--json", "--redis", REDIS], check=False,
                              capture_output=True, cwd=self.folder, env=self.environment)
        if b"has no checkpoint" in done.stderr:
            return False
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)["checkpoints"][0]["stages"][0]["keys"] == KEYS

    def test_a_running_job_shows_its_windows_on_every_back_end(self) -> None:
        for state, directory in (("memory", "a"), (ON_DISK, "s3://tidegate-test/b"), (REDIS, "c")):
            self.output.unlink(missing_ok=True)
            with self.subTest(state), self.with_open_windows(directory, "--state", state):
                newest = self.look(directory)["checkpoints"][0]
                self.assertEqual(newest["sources"][0]["records"], KEYS)
                self.assertEqual(newest["stages"][0]["timers"], KEYS)
                self.assertTrue(newest["verified"])
                keys = self.look(directory, "--stage", "logic")["keys"]
                self.assertEqual(len(keys), KEYS)
                self.assertIn({"key": {"start": START, "key": "key 7"},
                               "state": {"count": 1, "sum": 7, "last": 7},
                               "timers": [{"time": START + 3600000, "tag": 0}]}, keys)
        self.assertIn("--redis", self.call(INSPECT, "c")[0])
        self.assertIn("--redis", self.call(INSPECT, "c", "--stage", "logic", status=1)[1])
        self.assertIn('it has "logic"', self.call(INSPECT, "a", "--stage", "x", status=1)[1])
        self.assertIn('"key 7"}: {"count":1,', self.call(INSPECT, "a", "--stage", "logic")[0])
        self.assertEqual(list(self.folder.glob("tidegate-checkpoint-*")), [])

    def test_a_first_checkpoint_that_comes_during_the_look_is_read_or_not_seen(self) -> None:
        directory = "s3://tidegate-test/late"
        with self.with_open_windows(directory, "--state", REDIS):
            pass
        store = self.enterContext(LateStore())
        threading.Thread(target=store.serve_forever, args=(0.01,)).start()
        self.addCleanup(store.shutdown)
        self.environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{store.server_port}"
        for flags, shown in (([], ": verified"), (["--stage", "logic"], '"key 7"')):
            look = [INSPECT, directory, "--redis", REDIS, *flags]
            store.empty_listings = 1  # an empty listing is checked by a second one
            self.assertIn(shown, self.call(*look)[0])
            store.empty_listings = 2
            self.assertIn("has no checkpoint", self.call(*look, status=1)[1])

    def test_damage_to_any_file_is_named(self) -> None:
        with self.with_open_windows("job", "--subtasks", "1"):
            pass
        files = [path for path in (self.folder / "job").rglob("*") if path.is_file()]
        self.assertTrue(any(path.parent.name.startswith("state-") for path in files))
        for path in files:
            whole = path.read_bytes()
            path.write_bytes(whole[:-20] + bytes([whole[-20] ^ 1]) + whole[-19:])
            self.assertIn(path.name, self.call(INSPECT, "job", status=1)[1])
            path.write_bytes(whole)
        self.assertIn("verified", self.call(INSPECT, "job")[0])
        self.assertIn("has no checkpoint", self.call(INSPECT, "missing", status=1)[1])
        self.assertFalse((self.folder / "missing").exists())

    def test_a_job_moves_between_back_ends_and_goes_back(self) -> None:
        whole = HEADER + FIRST_HOUR + LATER
        with self.with_open_windows("first", "--state", ON_DISK):
            pass
        saved = "s3://tidegate-test/saved"
        # A bad row stops the job with its windows open.
        self.call(*self.job("second", "--from", "first", "--state", REDIS, "--savepoint", saved),
                  stdin=HEADER + FIRST_HOUR + b"a,never,1\n", status=1)
        shutil.rmtree(self.folder / "first")
        self.assertEqual(self.look(saved)["checkpoints"][0]["stages"][0]["keys"], KEYS)
        self.assertIn("never replaced",
                      self.call(*self.job("x", "--savepoint", saved), stdin=whole, status=1)[1])

        self.call(*self.job("third", "--from", saved), stdin=whole)
        first_output = self.output.read_bytes()
        self.assertEqual(first_output.count(b"\n"), 1 + KEYS + 2)
        self.assertIn("goes on", self.call(*self.job("third", "--from", saved), stdin=whole)[1])

        other = HEADER + FIRST_HOUR + LATER.replace(b"a,", b"b,")
        log = self.call(*self.job("fourth", "--from", saved, "--state", ON_DISK), stdin=other)[1]
        kept = next(self.folder.glob("out.csv.kept-*"))
        self.assertIn(kept.name, log)
        self.assertTrue(first_output.endswith(kept.read_bytes()))
        self.assertEqual(self.output.read_bytes().count(b"\n"), 1 + KEYS + 2)

    def test_a_checkpoint_of_the_first_release_shows_its_bytes(self) -> None:
        old = str(Path(__file__).with_name("golden") / "unfinished" / "checkpoints")
        keys = self.look(old, "--stage", "logic")["keys"]
        self.assertEqual([sorted(keys[0]["state"]), len(keys[0]["timers"])], [["hex"], 1])


if __name__ == "__main__":
    unittest.main()
