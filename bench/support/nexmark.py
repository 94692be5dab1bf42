"""Times whole runs of a query on tidegate, Flink or the floor, and compares their results.

bench/nexmark/README.md has the rules.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import subjects
from subjects import BenchmarkError, Sampler
from workloads import Query

PARALLELISMS = (1, 2)
JVM_OPTIONS = ["-Xms2g", "-Xmx4g", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"]
# A trial this short says little, and the full run that settles the matter is cheap.
SHORT_TRIAL_SECONDS = 1.5


class Run(NamedTuple):
    subject: str
    events: int
    result: str  # the rows and their checksum
    seconds: float
    peak_mib: int


class Race:
    """The runs of one query. Any two on the same number of events must have the same result."""

    def __init__(self, query: Query, events: int) -> None:
        self.query = query.name
        self.state = query.state
        self.events = events
        self.runs: list[Run] = []

    def peak_mib(self, subject: str) -> int:
        return max(run.peak_mib for run in self.runs if run.subject == subject)

    def tidegate(self) -> Sampler:
        if self.query == "uniform":
            program = subjects.prepare("state_job")
            return self._program([program, self.query, self.state, str(self.events), "2"])
        flags = ["--query", self.query, "--events", str(self.events), "--checkpoint-every", "1s"]
        return self._program([subjects.prepare("nexmark"), *flags, "--state", self.state])

    def floor(self) -> Sampler:
        program = f"{subjects.prepare('floor')}/nexmark_floor"
        return self._program([program, self.query, str(self.events)])

    def flink(self, jvms: ExitStack, skips_slower: bool) -> dict[int, Sampler]:
        """A sampler for each parallelism that may be the faster, on a JVM that is warm."""
        scratch = jvms.enter_context(tempfile.TemporaryDirectory())
        options = [*JVM_OPTIONS, f"-Djava.io.tmpdir={scratch}"]
        with subjects.on_two_cores():
            program = f"NexmarkBench {self.query} {self.state}"
            ask = jvms.enter_context(subjects.jvm(program, options))

        def run(events: int, parallelism: int) -> Run:
            return self._record(ask(f"{events} {parallelism}"), events)

        tenth = max(self.events // 10, 1)
        run(tenth, PARALLELISMS[-1])  # so that the JIT compiler does not decide the trials
        trials = {each: run(tenth, each).seconds for each in PARALLELISMS}
        long_enough = max(min(trials.values()), SHORT_TRIAL_SECONDS)
        return {
            each: self._sampler(lambda each=each: run(self.events, each))
            for each, seconds in trials.items()
            if seconds <= long_enough or not skips_slower
        }

    def _program(self, command: list[str]) -> Sampler:
        return self._sampler(lambda: self._record(subjects.output_of(command), self.events))

    def _sampler(self, run: Callable[[], Run]) -> Sampler:
        return lambda: max(run().seconds, 0.001) * 1e9  # the programs print whole milliseconds

    def _record(self, line: str, events: int) -> Run:
        _, _, rows, checksum, seconds, _, peak_mib, subject, _ = line.split("\t")
        run = Run(subject, events, f"{rows} rows ({checksum})", float(seconds), int(peak_mib))
        for other in self.runs:
            if other.events == events and other.result != run.result:
                raise BenchmarkError(
                    f"{self.query} on {events:,} events: {other.subject} gave {other.result}, "
                    f"and {subject} gave {run.result}"
                )
        self.runs.append(run)
        return run
