"""What bench/run measures. A workload has the Google Benchmarks ID/tidegate and ID/PEER."""

from typing import NamedTuple


class Copy(NamedTuple):
    sets: tuple[str, ...]  # "small", "large" or both
    direction: str  # "down" from MinIO, "up" to it, or "local"
    copier: str = "auto"
    cpu_time: bool = False


class Workload(NamedTuple):
    id: str
    peer: str
    target: float  # the least speed-up that tidegate promises; 0 if it is only reported
    java: tuple[str, ...] = ()  # for Flink: the ways to run it, of which the fastest counts
    compiles: str = ""  # a folder of with_SUBJECT.cpp, whose compilation is what is timed
    copies: Copy | None = None


WORKLOADS = [
    Workload("F1", "folly", 5),
    Workload("F2", "folly", 12),
    Workload("F3", "folly", 10),
    Workload("F4/1", "folly", 2),
    Workload("F4/1000", "folly", 6),
    Workload("F5", "folly", 5),
    Workload("F6", "folly", 2),
    Workload("F7", "folly", 5),
    Workload("B1", "folly", 4, compiles="future/one_hop"),
    Workload("E1", "flink", 1.2, ("EpochBench",)),
    Workload("E2/same", "flink", 4, ("KeyedBench same direct", "KeyedBench same syncpoint")),
    Workload("E2/other", "flink", 7, ("KeyedBench other direct", "KeyedBench other syncpoint")),
    Workload("L1", "blocking", 500),
    Workload("S1", "s5cmd", 3, copies=Copy(("small",), "down")),
    Workload("S1/cpu", "s5cmd", 5, copies=Copy(("small",), "down", cpu_time=True)),
    Workload("S1/stream", "s5cmd", 0, copies=Copy(("small",), "down", "stream")),
    Workload("S2", "s5cmd", 0.9, copies=Copy(("large",), "down")),
    Workload("S2/stream", "s5cmd", 0, copies=Copy(("large",), "down", "stream")),
    Workload("S3", "copy_file", 1.4, copies=Copy(("small", "large"), "local")),
    Workload("U1", "s5cmd", 0, copies=Copy(("small",), "up")),
    Workload("U2", "s5cmd", 0, copies=Copy(("large",), "up")),
]
