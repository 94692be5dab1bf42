// N: one query on Flink's MiniCluster, in a JVM that stays warm between runs.
//
// The arguments are the query, and "memory" or "rocksdb". It prints "ready". Then each line of
// stdin, "EVENTS PARALLELISM", runs one job and prints the line that README.md describes.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.runtime.executiongraph.AccessExecutionVertex;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;

@SuppressWarnings("deprecation") // SinkFunction, the shortest way to a sink with state
public final class NexmarkBench {
    private static final int SLOTS = 2;

    private final String query;
    private final boolean usesRocksDb;

    private NexmarkBench(String query, boolean usesRocksDb) {
        this.query = query;
        this.usesRocksDb = usesRocksDb;
    }

    /** Counts and sums rows in checkpointed state, and hands the totals over at the end. */
    private static final class Digest extends RichSinkFunction<long[]>
            implements CheckpointedFunction, CheckpointListener {
        private transient ListState<long[]> saved;
        private long rows;
        private long checksum;

        @Override
        public void invoke(long[] row, Context context) {
            long h = 0;
            for (long field : row) {
                h = NexmarkEvents.mix(h + NexmarkEvents.GAMMA + field);
            }
            rows++;
            checksum += h;
        }

        @Override
        public void finish() {
            int subtask = getRuntimeContext().getTaskInfo().getIndexOfThisSubtask();
            Run.current.finish(subtask, rows, checksum);
        }

        @Override
        public void snapshotState(FunctionSnapshotContext context) throws Exception {
            saved.update(List.of(new long[] {rows, checksum}));
        }

        @Override
        public void initializeState(FunctionInitializationContext context) throws Exception {
            var descriptor = new ListStateDescriptor<>("digest", NexmarkQueries.LONGS);
            saved = context.getOperatorStateStore().getListState(descriptor);
            for (long[] part : saved.get()) {
                rows += part[0];
                checksum += part[1];
            }
        }

        @Override
        public void notifyCheckpointComplete(long checkpoint) {
            Run.current.checkpointed(checkpoint);
        }
    }

    /** One job's clocks and totals. Tasks reach it through a static, as they share this JVM. */
    static final class Run {
        static volatile Run current;

        final CompletableFuture<Void> go = new CompletableFuture<>();
        private final int sinks;
        private final Map<Integer, long[]> digests = new HashMap<>();
        private int checkpoints;
        private long lastCheckpoint;
        private long wallStart;
        private long cpuStart;
        private long wallNanos;
        private long cpuNanos;

        Run(int sinks) {
            this.sinks = sinks;
        }

        private static long processCpuNanos() {
            return ManagementFactory.getPlatformMXBean(
                            com.sun.management.OperatingSystemMXBean.class)
                    .getProcessCpuTime();
        }

        synchronized void start() {
            cpuStart = processCpuNanos();
            wallStart = System.nanoTime();
            go.complete(null);
        }

        synchronized void checkpointed(long id) {
            if (id > lastCheckpoint && go.isDone() && digests.size() < sinks) {
                lastCheckpoint = id;
                checkpoints++;
            }
        }

        synchronized void finish(int sink, long rows, long checksum) {
            digests.put(sink, new long[] {rows, checksum});
            wallNanos = System.nanoTime() - wallStart;
            cpuNanos = processCpuNanos() - cpuStart;
        }

        synchronized long total(int field) {
            return digests.values().stream().mapToLong(digest -> digest[field]).sum();
        }
    }

    private void keepStateInRocksDb(Map<String, String> c) {
        c.put("state.backend.type", "rocksdb");
        c.put("execution.checkpointing.incremental", "true");
        c.put("state.backend.rocksdb.timer-service.factory", "HEAP");
        c.put("state.backend.rocksdb.use-bloom-filter", "true");
        if (!query.equals(UniformKeys.QUERY)) {
            c.put("taskmanager.memory.managed.size", "1 gb");
            return;
        }
        // Not managed memory, of which a job at parallelism 1 would get only one slot's share.
        c.put("state.backend.rocksdb.memory.managed", "false");
        c.put("state.backend.rocksdb.memory.fixed-per-tm", UniformKeys.MEMORY);
        c.put("state.backend.rocksdb.memory.partitioned-index-filters", "true");
        c.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
        c.put("state.backend.rocksdb.writebuffer.size", "2 mb");
        c.put("state.backend.rocksdb.compaction.level.max-size-level-base", UniformKeys.MEMORY);
    }

    private Configuration configure(int parallelism) {
        Path scratch = Path.of(System.getProperty("java.io.tmpdir"));
        Map<String, String> c = new HashMap<>();
        for (String key :
                List.of(
                        "rest.address",
                        "rest.bind-address",
                        "jobmanager.rpc.address",
                        "jobmanager.bind-host",
                        "taskmanager.host",
                        "taskmanager.bind-host")) {
            c.put(key, "127.0.0.1");
        }
        c.put("rest.bind-port", "0");
        c.put("parallelism.default", Integer.toString(parallelism));
        c.put("pipeline.object-reuse", "true");
        c.put("pipeline.generic-types", "false");
        c.put("pipeline.auto-watermark-interval", "0 ms"); // the source emits its own
        c.put("execution.checkpointing.interval", "1 s");
        c.put("execution.checkpointing.mode", "EXACTLY_ONCE");
        c.put("execution.checkpointing.storage", "filesystem");
        c.put("execution.checkpointing.dir", scratch.resolve("checkpoints").toUri().toString());
        c.put("restart-strategy.type", "none");
        c.put("state.backend.type", "hashmap");
        if (usesRocksDb) {
            keepStateInRocksDb(c);
        }
        return Configuration.fromMap(c);
    }

    private static boolean allTasksRun(AccessExecutionGraph graph) {
        boolean any = false;
        for (AccessExecutionVertex task : graph.getAllExecutionVertices()) {
            if (task.getExecutionState() != ExecutionState.RUNNING) {
                return false;
            }
            any = true;
        }
        return any;
    }

    private Run run(MiniCluster cluster, long events, int parallelism) throws Exception {
        boolean uniform = query.equals(UniformKeys.QUERY);
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(configure(parallelism));
        DataStream<NexmarkEvent> in =
                env.fromSource(
                        new NexmarkEvents.Events(events, parallelism, uniform),
                        WatermarkStrategy.noWatermarks(),
                        "events",
                        Types.POJO(NexmarkEvent.class));
        (uniform ? UniformKeys.plan(in) : NexmarkQueries.plan(query, in)).addSink(new Digest());

        Run run = new Run(parallelism);
        Run.current = run;
        JobID job = cluster.submitJob(env.getStreamGraph().getJobGraph()).get().getJobID();
        CompletableFuture<JobResult> result = cluster.requestJobResult(job);
        while (!result.isDone() && !allTasksRun(cluster.getExecutionGraph(job).get())) {
            Thread.sleep(20);
        }
        run.start();
        result.get().toJobExecutionResult(Run.class.getClassLoader()); // throws if the job failed
        return run;
    }

    private static long peakRssMib() throws Exception {
        for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
            if (line.startsWith("VmHWM:")) {
                return Long.parseLong(line.replaceAll("\\D", "")) / 1024;
            }
        }
        return -1;
    }

    private void serve(MiniCluster cluster) throws Exception {
        System.out.println("ready");
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split(" ");
            long events = Long.parseLong(words[0]);
            System.gc(); // so that no run pays for the garbage of the one before
            Run run = run(cluster, events, Integer.parseInt(words[1]));
            System.out.printf(
                    Locale.ROOT,
                    "%s\t%d\t%d\t%016x\t%.3f\t%.3f\t%d\tflink\t%d%n",
                    query,
                    events,
                    run.total(0),
                    run.total(1),
                    run.wallNanos / 1e9,
                    run.cpuNanos / 1e9,
                    peakRssMib(),
                    run.checkpoints);
        }
    }

    public static void main(String[] args) throws Exception {
        NexmarkBench bench = new NexmarkBench(args[0], args[1].equals("rocksdb"));
        MiniClusterConfiguration layout =
                new MiniClusterConfiguration.Builder()
                        .setConfiguration(bench.configure(SLOTS))
                        .setCommonBindAddress("127.0.0.1")
                        .setNumTaskManagers(1)
                        .setNumSlotsPerTaskManager(SLOTS)
                        .build();
        try (MiniCluster cluster = new MiniCluster(layout)) {
            cluster.start();
            bench.serve(cluster);
        }
    }
}
