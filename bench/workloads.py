"""What bench/run measures. A workload has the Google Benchmarks ID/tidegate and ID/PEER."""

from typing import NamedTuple


class Workload(NamedTuple):
    id: str
    peer: str
    target: float  # the least speed-up that tidegate promises
    java: tuple[str, ...] = ()  # for Flink: the ways to run it, of which the fastest counts
    compiles: str = ""  # a folder of with_SUBJECT.cpp, whose compilation is what is timed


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
]
