"""Kills and freezes three processes of each Kafka program, while kcat feeds them. Then kcat reads
what they wrote. Run it under .scripts/with_kafka, and for checkpoints on S3 under with_minio too."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

BROKERS = os.environ["TIDEGATE_TEST_KAFKA"]
KEYS = 100
SESSION = 1.5  # seconds; two_stages.cpp has the same


class WrongResult(Exception):
    """What the programs wrote is not what they were fed."""


def feed(topic: str, numbers: range) -> None:
    text = "".join(f"k{n % KEYS}:{n}\n" for n in numbers)
    subprocess.run(["kcat", "-b", BROKERS, "-t", topic, "-P", "-K:", "-X", "enable.idempotence=true"],
                   input=text, text=True, check=True, timeout=120)


def broker_answers() -> bool:
    command = ["kcat", "-b", BROKERS, "-L", "-m", "1"]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def by_key(lines: list[str]) -> dict[str, list[str]]:
    values = defaultdict(list)
    for line in lines:
        key, _, value = line.partition(" ")
        values[key].append(value)
    return values


def read(topic: str) -> dict[str, list[str]]:
    command = ["kcat", "-b", BROKERS, "-t", topic, "-C", "-e", "-q", "-f", r"%k %s\n",
               "-X", "isolation.level=read_committed", "-X", "fetch.wait.max.ms=10"]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    return by_key(done.stdout.splitlines())


def check_counts(what: str, counts: dict[str, list[str]], keys: int, each: int) -> bool:
    """Whether every key has counted from 1 to `each`. A wrong count is an error, even so far."""
    for key, values in counts.items():
        for expected, value in enumerate(values, 1):
            if value != str(expected) or expected > each:
                raise WrongResult(f"{what}: result {expected} of key {key} is {value}")
    return sum(map(len, counts.values())) == keys * each


class Program:
    """Three processes of one job."""

    def __init__(self, name: str, command: list[str], scratch: Path) -> None:
        self.name, self.command = name, command
        self.printed = scratch / f"{name}.out"
        self.processes = [self.start() for _ in range(3)]
        self.frozen_until: dict[int, float] = {}

    def start(self) -> subprocess.Popen[bytes]:
        with self.printed.open("ab") as output:
            return subprocess.Popen(["setpriv", "--pdeathsig", "KILL", *self.command], stdout=output)

    def harm(self, chance: random.Random) -> str:
        index = chance.choice([each for each in range(3) if each not in self.frozen_until])
        if len(self.frozen_until) < 2 and chance.random() < 0.5:
            self.processes[index].send_signal(signal.SIGSTOP)
            self.frozen_until[index] = time.monotonic() + SESSION * chance.uniform(1.2, 3)
            return "freezes"
        self.processes[index].kill()
        self.processes[index].wait()
        self.processes[index] = self.start()
        return "kills"

    def tend(self) -> None:
        for index, process in enumerate(self.processes):
            if self.frozen_until.get(index, float("inf")) <= time.monotonic():
                process.send_signal(signal.SIGCONT)
                del self.frozen_until[index]
            if process.poll() is not None:
                raise WrongResult(f"{self.name} ended by itself, with status {process.returncode}")

    def stop(self) -> None:
        for process in self.processes:
            process.send_signal(signal.SIGCONT)
            process.terminate()
        if statuses := [status for each in self.processes if (status := each.wait(90)) != 0]:
            raise WrongResult(f"{self.name} ended with {statuses} on SIGTERM")


class Trial:
    def __init__(self, programs: list[Path], scratch: Path, s3: bool = False) -> None:
        self.name = name = f"chaos{time.time_ns()}"
        self.fed = 0
        self.broker: subprocess.Popen[bytes] | None = None
        self.feed(KEYS)
        place = f"s3://tidegate-test/{name}" if s3 else str(scratch)
        shared = ["--brokers", BROKERS, "--session-timeout", f"{SESSION * 1000:.0f}ms"]
        commands = {
            "two_stages": [BROKERS, name, f"{place}/two"],
            "kafka_counts": [*shared, "--group", f"{name}-c", "--from", f"{name}-in",
                             "--to", f"{name}-counts", "--checkpoint-dir", f"{place}/counts"],
            "ordered_consumer": [*shared, "--group", f"{name}-o", "--topic", f"{name}-in",
                                 "--latency", "5ms"],
        }
        self.programs = [Program(path.name, [str(path), *commands[path.name]], scratch)
                         for path in programs]

    def feed(self, count: int) -> None:
        feed(f"{self.name}-in", range(self.fed, self.fed + count))
        self.fed += count

    def run_for(self, seconds: float) -> None:
        for _ in range(round(seconds / 0.1)):
            time.sleep(0.1)
            for program in self.programs:
                program.tend()

    def keep_feeding(self, done: threading.Event, rate: int) -> None:
        while not done.wait(0.1):
            self.feed(rate // 10 // KEYS * KEYS)

    def restart_broker(self) -> None:
        os.kill(int(os.environ["TIDEGATE_TEST_KAFKA_PID"]), signal.SIGKILL)
        self.run_for(3)
        self.broker = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", os.environ["TIDEGATE_TEST_KAFKA_START"]],
            stdout=subprocess.DEVNULL)
        while not broker_answers():
            self.run_for(0.1)

    def two_stages(self, _: Program) -> bool:
        results = {digit: [value.split() for value in values]
                   for digit, values in read(f"{self.name}-out").items()}
        of_digit = {digit: [row[0] for row in rows] for digit, rows in results.items()}
        of_key = by_key([f"{key} {count}" for rows in results.values() for _, count, key in rows])
        windows = read(f"{self.name}-windows")
        for digit, values in windows.items():
            if values != [f"{1000 * index} 100" for index in range(len(values))]:
                raise WrongResult(f"two_stages: the windows of digit {digit} are {values}")
        return all([check_counts("two_stages", of_digit, 10, self.fed // 10),
                    check_counts("two_stages, first stage", of_key, KEYS, self.fed // KEYS),
                    sum(map(len, windows.values())) == 10 * (self.fed // 1000)])

    def kafka_counts(self, _: Program) -> bool:
        return check_counts("kafka_counts", read(f"{self.name}-counts"), KEYS, self.fed // KEYS)

    def ordered_consumer(self, program: Program) -> bool:
        """A record may be printed again, but never before the one ahead of it has been."""
        lines = program.printed.read_text().rpartition("\n")[0].splitlines()
        firsts = {key: [str(int(value) // KEYS + 1) for value in dict.fromkeys(values)]
                  for key, values in by_key(lines).items()}
        return check_counts("ordered_consumer", firsts, KEYS, self.fed // KEYS)

    def is_whole(self, program: Program) -> bool:
        check: Callable[[Program], bool] = getattr(self, program.name)
        return check(program)

    def wait_for_results(self) -> None:
        self.feed(1500 - self.fed % 1000)  # so that every partition is past the last whole window
        deadline = time.monotonic() + 180
        for program in self.programs:
            while not self.is_whole(program):
                if time.monotonic() > deadline:
                    raise WrongResult(f"{program.name}: results are missing")
                self.run_for(0.5)

    def finish(self) -> None:
        self.wait_for_results()
        for program in self.programs:
            program.stop()
            if not self.is_whole(program):
                raise WrongResult(f"{program.name}: results have gone")

    def kill_all(self) -> None:
        for process in [each for program in self.programs for each in program.processes]:
            process.kill()
        if self.broker:
            self.broker.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--faults", type=int, default=6, help="for each program")
    parser.add_argument("--rate", type=int, default=1000, help="records a second, at most")
    parser.add_argument("--s3", action="store_true")
    parser.add_argument("--restart-broker", action="store_true")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    print(f"seed {given.seed}", flush=True)
    chance = random.Random(given.seed)
    faults: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(given.programs, Path(scratch), given.s3)
        try:
            for half in (given.faults // 2, given.faults - given.faults // 2):
                done = threading.Event()
                feeder = threading.Thread(target=trial.keep_feeding, args=(done, given.rate), daemon=True)
                feeder.start()
                trial.run_for(2)
                for _ in range(half):
                    faults.update(f"{each.harm(chance)} of {each.name}" for each in trial.programs)
                    trial.run_for(chance.uniform(0.3, 2 * SESSION))
                done.set()
                feeder.join()
                if given.restart_broker and not trial.broker:
                    trial.feed(50 * KEYS)  # so that the broker dies among transactions
                    trial.restart_broker()
            trial.finish()
        except WrongResult as wrong:
            sys.exit(f"wrong result: {wrong}")
        finally:
            trial.kill_all()
    print(f"{trial.fed} records, all right, after {dict(sorted(faults.items()))}")


if __name__ == "__main__":
    main()
