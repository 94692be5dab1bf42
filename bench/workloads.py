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
    target: float  # the speed-up that tidegate aims at; 0 if it is only reported
    java: tuple[str, ...] = ()  # for Flink: the ways to run it, of which the fastest counts
    compiles: str = ""  # a folder of with_SUBJECT.cpp, whose compilation is what is timed
    copies: Copy | None = None


def channel_state_in_flink(size: int) -> tuple[str, ...]:
    return tuple(f"ChannelStateBench {size} {memory}" for memory in ("heap", "offheap"))


WORKLOADS = [
    Workload("F1", "folly", 8),
    Workload("F2", "folly", 18),
    Workload("F3", "folly", 13),
    Workload("F4/1", "folly", 2.5),
    Workload("F4/1000", "folly", 8),
    Workload("F5", "folly", 7),
    Workload("F6", "folly", 2),
    Workload("F7", "folly", 5),
    Workload("B1", "folly", 4, compiles="future/one_hop"),
    Workload("E1", "flink", 1.5, ("EpochBench",)),
    Workload("E2/same", "flink", 8, ("KeyedBench same direct", "KeyedBench same syncpoint")),
    Workload("E2/other", "flink", 12, ("KeyedBench other direct", "KeyedBench other syncpoint")),
    Workload("L1", "blocking", 500),
    Workload("L2", "blocking", 20),
    Workload("Q1/1", "folly", 0),
    Workload("Q1/2", "folly", 0),
    Workload("Q1/5", "folly", 4),
    Workload("Q1/5", "mutex", 5),
    Workload("Q1/5", "moodycamel", 0),
    Workload("Q1/5", "boost", 0),
    Workload("Q1/5/small", "folly", 0),
    Workload("C1/64", "flink", 25, channel_state_in_flink(64)),
    Workload("C1/32768", "flink", 1.3, channel_state_in_flink(32768)),
    Workload("C1/32768", "writev", 0.8),
    Workload("R1", "blocking", 20),
    Workload("P1", "small", 0.1),
    Workload("X1", "no checkpoints", 0.9),
    Workload("X2", "aligned", 10),
    Workload("X2/20ms", "aligned", 0),
    Workload("S1", "s5cmd", 4, copies=Copy(("small",), "down")),
    Workload("S1/cpu", "s5cmd", 5, copies=Copy(("small",), "down", cpu_time=True)),
    Workload("S1/stream", "s5cmd", 0, copies=Copy(("small",), "down", "stream")),
    Workload("S2", "s5cmd", 1.1, copies=Copy(("large",), "down")),
    Workload("S2/stream", "s5cmd", 0, copies=Copy(("large",), "down", "stream")),
    Workload("S3", "copy_file", 1.4, copies=Copy(("small", "large"), "local")),
    Workload("U1", "s5cmd", 0, copies=Copy(("small",), "up")),
    Workload("U2", "s5cmd", 0, copies=Copy(("large",), "up")),
]

# For --scale. Each of these benchmarks gives the figures named, in ns.
PROBES = {
    "floor/atomic": {"mean": "an uncontended atomic exchange"},
    "floor/hand_over": {"mean": "a store, an exchange and a load of one word"},
    "floor/counts": {"mean": "one count in memory down and another up"},
    "floor/near": {"mean": "a random read in 1 MiB"},
    "floor/far": {"mean": "a random read in 10 MiB"},
    "floor/malloc": {"mean": "malloc and free"},
    "floor/line": {"mean": "a cache line to another core and back"},
    "floor/futex": {"mean": "a futex wake to another thread and back"},
    "hop/warm": {"p50": "a hop to a pool and back, median", "p99": "  99th percentile"},
    "hop/asleep": {"p50": "the same when the pool sleeps, median", "p99": "  99th percentile"},
    "idle/mailbox": {"cpu": "CPU time of a mailbox in an idle second"},
    "idle/pool": {"cpu": "CPU time of a pool of 4 in an idle second"},
}

# For --scale. A part has the benchmarks scale/PART/1 and scale/PART/10.
PARTS = [
    "keys",
    "records",
    "epochs",
    "event_timers",
    "clock_timers",
    "queue_subtasks",
    "channel_subtasks",
    "subtasks_in_a_file",
    "files",
    "partitions",
]
