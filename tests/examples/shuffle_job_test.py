"""The shuffle_job example from end to end. Takes its path, and runs under .scripts/with_minio.
TIDEGATE_SANITIZE names the program's sanitizers, if any."""

import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PROGRAM = sys.argv.pop(1)
BOM = b"\xef\xbb\xbf"
TEXT = b"the quick\tfox\r\nthe lazy dog\vcaf\xc3\xa9\xc2\xa0noir\f\x00\xff Zoo the"


def counts(text: bytes) -> bytes:
    return b"".join(b"%s\t%d\n" % each for each in sorted(Counter(text.split()).items()))


def command(source: object, shuffle: object, *more: str) -> list[str]:
    return [PROGRAM, "--input", str(source), "--shuffle", str(shuffle), *more]


def run(words: list[str], stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(words, input=stdin, capture_output=True, check=False, timeout=120)


def s5cmd(*words: str, stdin: bytes = b"") -> bytes:
    return run(["s5cmd", "--endpoint-url", os.environ["AWS_ENDPOINT_URL"], *words], stdin).stdout


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.005)


def status_of(process: Path) -> tuple[str, int]:
    """Its state and its parent; one that is gone counts as a zombie."""
    try:
        state, parent = (process / "stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "Z", 0
    return state, int(parent)


def workers_of(job: subprocess.Popen[bytes]) -> list[Path]:
    return [each for each in Path("/proc").glob("[0-9]*") if status_of(each)[1] == job.pid]


class Store(ThreadingHTTPServer):
    """Enough of S3 for one job. It holds every read back until `go_on` is set."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), StoreHandler)
        self.objects: dict[str, bytes] = {}
        self.reading, self.go_on = threading.Event(), threading.Event()
        self.settings = {**os.environ, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.server_port}"}

    def handle_error(self, request: object, client_address: object) -> None:
        """The tests kill its clients."""


class StoreHandler(BaseHTTPRequestHandler):
    server: Store

    def answer(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def do_PUT(self) -> None:
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(200)

    def do_DELETE(self) -> None:
        self.server.objects.pop(self.path, None)
        self.answer(204)

    def do_GET(self) -> None:
        if "list-type" in self.path:
            listing = b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"
            self.answer(200, listing)
            return
        self.server.reading.set()
        self.server.go_on.wait(120)
        found = self.server.objects.get(self.path)
        self.answer(404 if found is None else 200, found or b"")

    do_HEAD = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class ShuffleJob(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.input, self.shared = self.folder / "input", self.folder / "odd 'name' $x"
        self.input.write_bytes(TEXT)
        self.shared.mkdir()
        (self.shared / "mine").write_bytes(b"1")

    def tearDown(self) -> None:
        self.assertEqual(os.listdir(self.shared), ["mine"])

    def check(self, done: subprocess.CompletedProcess[bytes], text: bytes, reruns: int) -> None:
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertTrue(done.stdout == counts(text), done.stdout[:200])
        self.assertEqual(done.stderr.splitlines()[-1], b"maps_rerun=%d" % reruns)

    def start_held_job(self, *more: str) -> tuple[Store, subprocess.Popen[bytes]]:
        """Returns once the maps have finished and the reduces wait for the store."""
        store = self.enterContext(Store())
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(store.shutdown)
        job = subprocess.Popen(
            command(self.input, "s3://bucket/p", *more),
            env=store.settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self.enterContext(job)
        self.addCleanup(store.go_on.set)
        self.assertTrue(store.reading.wait(120))
        self.assertEqual(len(store.objects), 3)
        return store, job

    def check_end(self, job: subprocess.Popen[bytes], reruns: int) -> None:
        output, errors = job.communicate(timeout=120)
        self.check(subprocess.CompletedProcess([], job.returncode, output, errors), TEXT, reruns)

    def test_a_worker_takes_no_memory_for_bytes_that_never_come(self) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.sendall((1 << 60).to_bytes(8, "little") + b"cut short")
            ours.shutdown(socket.SHUT_WR)
            worker = [PROGRAM, "--serve-coordinator", "local"]
            done = subprocess.run(worker, stdin=theirs, capture_output=True, timeout=120)
        self.assertEqual((done.returncode, done.stderr), (0, b""))

    def test_every_shuffle_gives_the_same_counts_with_and_without_a_kill(self) -> None:
        prefix = "s3://tidegate-test/job"
        s5cmd("pipe", f"{prefix}/mine", stdin=b"1")
        for shuffle in ("local", self.shared, prefix):
            for more in ([], ["--kill-worker"], ["--kill-worker", "--workers", "1"]):
                with self.subTest(shuffle=shuffle, more=more):
                    reruns = int(shuffle == "local" and bool(more))
                    self.check(run(command(self.input, shuffle, *more)), TEXT, reruns)
        self.assertEqual(s5cmd("ls", f"{prefix}/*").split()[3:], [b"mine"])

    def test_no_word_is_cut_or_lost_wherever_the_splits_fall(self) -> None:
        texts = [b"", b"a", b" \n", b"a b c d e", b"ab cd ef gh ij ", b"x" * 270_000 + b" y"]
        texts.append(random.Random(1).randbytes(10_000))
        for text in texts:
            with self.subTest(text[:20]):
                self.input.write_bytes(text)
                done = run(command(self.input, "local", "--workers", "5", "--kill-worker"))
                self.check(done, text, 1)

    @unittest.skipIf(os.environ.get("TIDEGATE_SANITIZE"), "too slow under a sanitizer")
    def test_a_map_with_more_words_than_it_keeps_still_counts_them_all(self) -> None:
        text = b" ".join(b"%x" % (i % 270_000) for i in range(280_000))
        self.input.write_bytes(text)
        self.check(run(command(self.input, self.shared, "--workers", "1")), text, 0)

    def test_a_pipe_can_be_read_again_and_a_bom_is_no_part_of_a_word(self) -> None:
        for name in ("-", "/dev/stdin"):
            self.check(run(command(name, "local", "--kill-worker"), BOM + TEXT), TEXT, 1)
        refused = run(command("-", "local"), "a b".encode("utf-16"))
        self.assertEqual((refused.returncode, refused.stdout), (1, b""))
        self.assertIn(b"UTF-16", refused.stderr)

    def test_two_jobs_can_share_a_directory(self) -> None:
        words = command(self.input, self.shared, "--kill-worker")
        pipe = subprocess.PIPE
        for job in [subprocess.Popen(words, stdout=pipe, stderr=pipe) for _ in range(2)]:
            self.check_end(job, 0)

    def test_a_mistake_is_named(self) -> None:
        for words, cause in [
            (command(self.folder / "none", "local"), 'none": No such file'),
            (command(self.folder, "local"), "Is a directory"),
            (command(self.input, self.input), "Not a directory"),
            (command(self.input, "s3://no-such-bucket/p"), "no-such-bucket"),
            (command(self.input, "ftp://host/p"), "neither a directory nor s3"),
            (command(self.input, ""), "--shuffle"),
            (command(self.input, "local", "--workers", "65"), "the most is 64"),
        ]:
            with self.subTest(cause):
                done = run(words)
                self.assertEqual((done.returncode, done.stdout), (1, b""))
                self.assertIn(cause, done.stderr.decode())

    def test_a_store_that_is_out_of_reach_is_named(self) -> None:
        with Store() as store:
            store.socket.shutdown(2)  # keeps the port, and refuses every connection
            words = command(self.input, "s3://bucket/p")
            done = subprocess.run(words, env=store.settings, capture_output=True, check=False)
        self.assertEqual((done.returncode, done.stdout), (1, b""))
        self.assertRegex(done.stderr.decode(), r"s3://bucket/p.*connect")

    def test_a_missing_and_a_damaged_partition_are_made_again(self) -> None:
        store, job = self.start_held_job()
        first, second, _ = sorted(store.objects)
        del store.objects[first]
        store.objects[second] = store.objects[second][:-1]
        store.go_on.set()
        self.check_end(job, 2)
        self.assertEqual(store.objects, {})

    def test_workers_that_die_during_their_reduces_cost_no_external_map(self) -> None:
        store, job = self.start_held_job()
        for worker, how in zip(workers_of(job), (signal.SIGKILL, signal.SIGTERM)):
            os.kill(int(worker.name), how)
        store.go_on.set()
        self.check_end(job, 0)
        self.assertEqual(store.objects, {})

    def test_no_data_and_no_worker_outlives_the_coordinator(self) -> None:
        for send, how, status in [
            (os.killpg, signal.SIGINT, 130),
            (os.kill, signal.SIGTERM, 130),
            (os.kill, signal.SIGKILL, -signal.SIGKILL),
        ]:
            with self.subTest(how):
                store, job = self.start_held_job("--kill-worker")
                workers = workers_of(job)
                self.assertEqual(len(workers), 3)
                send(job.pid, how)
                self.assertEqual(job.wait(120), status)
                wait_until(lambda: all(status_of(each)[0] == "Z" for each in workers))
                self.assertEqual(store.objects, {})


if __name__ == "__main__":
    unittest.main()
