"""What bench/run measures. A workload has the Google Benchmarks ID/tidegate and ID/PEER."""

from typing import NamedTuple


class Copy(NamedTuple):
    sets: tuple[str, ...]  # "small", "large" or both
    direction: str  # "down" from MinIO, "up" to it, or "local"
    copier: str = "auto"
    cpu_time: bool = False


class Query(NamedTuple):
    name: str
    target: float  # the speed-up over Flink
    most_mib: int = 100  # the target for tidegate's peak memory
    state: str = "memory"  # or "rocksdb", on both sides
    events: int = 50_000_000


class StateJob(NamedTuple):
    kind: str  # "windows", "pause", "hot" or "cached"
    backend: str
    size: int  # keys for the first two kinds, and records for the others
    also_unbroken: bool = False


class Workload(NamedTuple):
    id: str
    peer: str  # empty if tidegate is measured alone
    target: float  # the speed-up that tidegate aims at; 0 if it is only reported
    java: tuple[str, ...] = ()  # for Flink: the ways to run it, of which the fastest counts
    compiles: str = ""  # a folder of with_SUBJECT.cpp, whose compilation is what is timed
    copies: Copy | None = None
    query: Query | None = None
    state: StateJob | None = None
    on_kafka: bool = False
    rounds: int = 7  # fewer where a round takes seconds
    fastest: bool = False  # on one thread and in cache, so each side's fastest slice counts
    only_named: bool = False  # it takes minutes, so only its whole ID selects it


def channel_state_in_flink(size: int) -> tuple[str, ...]:
    return tuple(f"ChannelStateBench {size} {memory}" for memory in ("heap", "offheap"))


def copying(name: str, peer: str, target: float, copy: Copy) -> Workload:
    return Workload(name, peer, target, copies=copy, rounds=3 if target else 1)


def keyed_state_in_flink(thread: str) -> tuple[str, ...]:
    return tuple(f"KeyedBench {thread} {way}" for way in ("direct", "syncpoint"))


def on_rocksdb(name: str, query: str, target: float, events: int, most_mib: int) -> Workload:
    both = Query(query, target, most_mib, "rocksdb", events)
    return Workload(name, "flink", target, query=both, rounds=1, only_named=True)


def on_each(name: str, backends: str, job: StateJob, rounds: int = 1) -> list[Workload]:
    each = [job._replace(backend=backend) for backend in backends.split()]
    return [Workload(f"{name}/{one.backend}", "", 0, state=one, rounds=rounds) for one in each]


QUERIES = [
    Query("sum", 5),
    Query("q3", 2, most_mib=300),
    Query("q4", 4),
    Query("q5", 12),
    Query("q7", 6),
    Query("q8", 2),
    Query("q11", 12),
]
MEAN_TARGET = 10  # for the geometric mean of the queries' speed-ups over Flink

WORKLOADS = [
    *(Workload(f"N/{each.name}", "flink", each.target, query=each, rounds=1) for each in QUERIES),
    *(Workload(f"N/{each.name}", "floor", 0, query=each, rounds=3) for each in QUERIES),
    *(on_rocksdb(f"N/{each}/rocksdb", each, 20, 10_000_000, 400) for each in ("sum", "q5", "q11")),
    Workload("N/wait", "blocking", 500, rounds=5),
    Workload("N/warm", "", 0),
    Workload("F1", "folly", 8, fastest=True, rounds=15),
    Workload("F2", "folly", 18),
    Workload("F3", "folly", 13),
    Workload("F3", "asio", 2, fastest=True, rounds=15),
    Workload("F4/1", "folly", 3),
    Workload("F4/1", "asio", 0),
    Workload("F4/1000", "folly", 8),
    Workload("F4/1000", "asio", 2),
    Workload("F5", "folly", 7),
    Workload("F6", "folly", 2),
    Workload("F6", "asio", 2, fastest=True, rounds=15),
    Workload("F7", "folly", 5),
    Workload("B1", "folly", 4, compiles="future/one_hop", rounds=3),
    Workload("E1", "flink", 1.5, ("EpochBench",)),
    Workload("E2/same", "flink", 8, keyed_state_in_flink("same"), rounds=3),
    Workload("E2/other", "flink", 12, keyed_state_in_flink("other"), rounds=3),
    Workload("E2/same/submit", "flink", 0, keyed_state_in_flink("same"), rounds=3),
    Workload("E2/other/submit", "flink", 0, keyed_state_in_flink("other"), rounds=3),
    Workload("E2/same", "bare", 0),
    Workload("O1", "asio", 0),
    Workload("O1/ready", "asio", 1.5),
    Workload("O1/strand", "asio", 0),
    Workload("L1", "blocking", 500),
    Workload("L2", "blocking", 20),
    Workload("Q1/1", "folly", 0),
    Workload("Q1/2", "folly", 0),
    Workload("Q1/5", "folly", 4),
    Workload("Q1/5", "mutex", 5),
    Workload("Q1/5", "moodycamel", 0),
    Workload("Q1/5", "boost", 0),
    Workload("Q1/5/small", "folly", 3),
    Workload("C1/64", "flink", 25, channel_state_in_flink(64), rounds=3),
    Workload("C1/32768", "flink", 1.3, channel_state_in_flink(32768)),
    Workload("C1/32768", "writev", 0.9),
    Workload("R1", "blocking", 20),
    Workload("P1", "small", 0.1),
    Workload("X1", "no checkpoints", 0.9, rounds=3),
    Workload("X2", "aligned", 10, rounds=5),
    Workload("X2/20ms", "aligned", 0, rounds=3),
    *on_each("X3", "memory rocksdb redis", StateJob("windows", "", 2_000_000, also_unbroken=True)),
    *(
        each._replace(only_named=True)
        for each in on_each("X3/20M", "rocksdb redis", StateJob("windows", "", 20_000_000))
    ),
    *on_each("X4", "memory rocksdb", StateJob("pause", "", 10_000_000)),
    # Half as many keys as records, of 104 bytes each, are ten times the budget of 32 MiB.
    on_rocksdb("X5", "uniform", 2, 6_500_000, 400),
    *on_each("X6", "rocksdb redis", StateJob("hot", "", 30_000_000), rounds=3),
    *on_each("X7", "memory rocksdb", StateJob("cached", "", 20_000_000), rounds=3),
    Workload("K1", "threads", 300, on_kafka=True, rounds=3),
    Workload("K2", "librdkafka", 0.8, on_kafka=True, rounds=5),
    Workload("K3", "librdkafka", 0.7, on_kafka=True, rounds=3),
    Workload("K4", "", 0, on_kafka=True, rounds=3),
    copying("S1", "s5cmd", 4, Copy(("small",), "down")),
    copying("S1/cpu", "s5cmd", 5, Copy(("small",), "down", cpu_time=True)),
    copying("S1/stream", "s5cmd", 0, Copy(("small",), "down", "stream")),
    copying("S2", "s5cmd", 1.1, Copy(("large",), "down")),
    copying("S2/stream", "s5cmd", 1, Copy(("large",), "down", "stream")),
    copying("S3", "copy_file", 1.4, Copy(("small", "large"), "local")),
    copying("U1", "s5cmd", 0, Copy(("small",), "up")),
    copying("U2", "s5cmd", 0, Copy(("large",), "up")),
]


class Header(NamedTuple):
    name: str
    includes: tuple[str, ...]
    target: float  # in units; 0 if it is only reported


# B2 and B3 have tables of their own. Compiling these standard headers is their unit of time.
INCLUDING = Workload("B2", "", 0, rounds=3)
COMPILING_A_FLOW = Workload("B3", "", 0, rounds=1)
STANDARD_HEADERS = tuple(
    "atomic chrono coroutine functional memory mutex optional stop_token string thread vector".split()
)
CHECKPOINT_PARTS = tuple(
    f"tidegate/checkpoint/{name}.hpp"
    for name in "barrier_aligner checkpoint_store keyed_state memory_backend output_file".split()
)
HEADERS = [
    Header("future.hpp", ("tidegate/future.hpp",), 1.5),
    Header("order.hpp", ("tidegate/order.hpp",), 0),
    Header("files.hpp", ("tidegate/files.hpp",), 2.5),
    Header("channel.hpp", ("tidegate/channel.hpp",), 4),
    Header("checkpoint.hpp, all but the job", ("tidegate/files.hpp", *CHECKPOINT_PARTS), 4),
    Header("checkpoint.hpp", ("tidegate/checkpoint.hpp",), 5),
    Header("flow.hpp", ("tidegate/flow.hpp",), 5),
]
FLOW_TARGETS = (18, 7)  # in units: header-only, and with the engine compiled apart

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
