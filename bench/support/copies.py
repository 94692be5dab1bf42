"""Times whole programs that copy a tree of files, and compares the bytes afterwards."""

import filecmp
import os
import random
import shlex
import shutil
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

from subjects import BenchmarkError, Sampler, prepare
from workloads import Copy

BUCKET = "s3://tidegate-test"
SETS = {"small": (2000, 16 << 10), "large": (4, 128 << 20)}  # files, and bytes in each

scratch = tempfile.TemporaryDirectory()
peak_mib: dict[Copy, float] = {}  # the most memory that tidegate's program has used


def run(command: list[str]) -> tuple[float, float, float]:
    """Returns the wall time and the CPU time, in ns, and the peak memory in MiB."""
    start = time.perf_counter_ns()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as program:
        _, status, usage = os.wait4(program.pid, 0)
        wall = time.perf_counter_ns() - start
        program.returncode = os.waitstatus_to_exitcode(status)
    if program.returncode != 0:
        raise BenchmarkError(f"this failed: {shlex.join(command)}")
    return wall, (usage.ru_utime + usage.ru_stime) * 1e9, usage.ru_maxrss / 1024


def with_tidegate(source: str, destination: str, copier: str = "auto") -> list[str]:
    return [prepare("copy_files"), "--from", source, "--to", destination, "--copier", copier]


@cache
def local_tree(sets: tuple[str, ...]) -> Path:
    tree = Path(scratch.name, "-".join(sets))
    tree.mkdir()
    for name in sets:
        count, size = SETS[name]
        for number in range(count):
            with open(tree / f"{name}{number}", "wb") as file:
                for offset in range(0, size, 1 << 20):  # a child's peak memory starts from ours
                    file.write(random.randbytes(min(size - offset, 1 << 20)))
    return tree


@cache
def remote_tree(sets: tuple[str, ...]) -> str:
    tree = f"{BUCKET}/{'-'.join(sets)}"
    run(with_tidegate(str(local_tree(sets)), tree))
    return tree


def command_of(subject: str, copy: Copy, source: str, destination: str) -> list[str]:
    if subject == "tidegate":
        return with_tidegate(source, destination, copy.copier)
    if subject == "copy_file":
        return [f"{prepare('tidegate')}/copy_file_peer", source, destination]
    s5cmd = ["s5cmd", "--log", "error", "--endpoint-url", os.environ["AWS_ENDPOINT_URL"]]
    if subject == "s5cmd cp":
        return [*s5cmd, "cp", f"{source}/*", f"{destination}/"]
    script = Path(scratch.name, "commands")
    with open(script, "w") as file:
        for name in os.listdir(local_tree(copy.sets)):
            print(shlex.join(["cp", "--raw", f"{source}/{name}", f"{destination}/{name}"]), file=file)
    return [*s5cmd, "run", str(script)]


def sampler(subject: str, copy: Copy) -> Sampler:
    original, result = local_tree(copy.sets), Path(scratch.name, "result")
    source = remote_tree(copy.sets) if copy.direction == "down" else str(original)
    names = os.listdir(original)

    def sample() -> float:
        uploaded = f"{BUCKET}/up-{time.time_ns()}"
        command = command_of(subject, copy, source, uploaded if copy.direction == "up" else str(result))
        os.sync()  # so that no sample pays for writing out the one before
        wall, cpu, mib = run(command)
        if copy.direction == "up":
            run(with_tidegate(uploaded, str(result)))
        if len(filecmp.cmpfiles(original, result, names, shallow=False)[0]) != len(names):
            raise BenchmarkError(f"{subject} did not copy every byte")
        shutil.rmtree(result)
        if subject == "tidegate":
            peak_mib[copy] = max(mib, peak_mib.get(copy, 0))
        return cpu if copy.cpu_time else wall

    return sample
