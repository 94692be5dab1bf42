// The workload C1 on Flink's ChannelStateWriterImpl. Arguments: 64|32768 heap|offheap
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.apache.flink.api.common.JobID;
import org.apache.flink.core.memory.MemorySegment;
import org.apache.flink.core.memory.MemorySegmentFactory;
import org.apache.flink.runtime.checkpoint.CheckpointOptions;
import org.apache.flink.runtime.checkpoint.CheckpointType;
import org.apache.flink.runtime.checkpoint.channel.ChannelStateWriteRequestExecutorFactory;
import org.apache.flink.runtime.checkpoint.channel.ChannelStateWriter;
import org.apache.flink.runtime.checkpoint.channel.ChannelStateWriterImpl;
import org.apache.flink.runtime.checkpoint.channel.ResultSubpartitionInfo;
import org.apache.flink.runtime.io.network.buffer.Buffer;
import org.apache.flink.runtime.io.network.buffer.NetworkBuffer;
import org.apache.flink.runtime.jobgraph.JobVertexID;
import org.apache.flink.runtime.state.CheckpointStorageLocationReference;
import org.apache.flink.runtime.state.filesystem.FsCheckpointStorageAccess;

/**
 * One op: a request that holds one buffer. A round is one checkpoint of 5 subtasks into one file in
 * memory, timed from the start until every subtask has its handles.
 */
public final class ChannelStateBench {
    private static final int SUBTASKS = 5;
    private static final long CHECKPOINT = 1;
    // Flink's defaults.
    private static final int INLINE_THRESHOLD = 20 * 1024;
    private static final int WRITE_BUFFER = 4096;

    private final int size;
    private final int perSubtask;
    private final boolean heap;

    private ChannelStateBench(int size, boolean heap) {
        this.size = size;
        this.perSubtask = size == 64 ? 200_000 : 2_000;
        this.heap = heap;
    }

    /** Every buffer of a subtask is a view of the same bytes. */
    private Buffer[] buffers() {
        MemorySegment bytes =
                heap
                        ? MemorySegmentFactory.allocateUnpooledSegment(size)
                        : MemorySegmentFactory.allocateUnpooledOffHeapMemory(size);
        Buffer[] buffers = new Buffer[perSubtask];
        for (int i = 0; i < perSubtask; i++) {
            buffers[i] = new NetworkBuffer(bytes, unused -> {}, Buffer.DataType.DATA_BUFFER, size);
        }
        return buffers;
    }

    private static Void checkpoint(CountDownLatch go, ChannelStateWriter writer, Buffer[] buffers)
            throws Exception {
        go.await();
        writer.start(
                CHECKPOINT,
                CheckpointOptions.unaligned(
                        CheckpointType.CHECKPOINT, CheckpointStorageLocationReference.getDefault()));
        ResultSubpartitionInfo channel = new ResultSubpartitionInfo(0, 0);
        for (Buffer buffer : buffers) {
            writer.addOutputData(
                    CHECKPOINT, channel, ChannelStateWriter.SEQUENCE_NUMBER_UNKNOWN, buffer);
        }
        writer.finishInput(CHECKPOINT);
        writer.finishOutput(CHECKPOINT);
        var result = writer.getAndRemoveWriteResult(CHECKPOINT);
        result.getInputChannelStateHandles().get();
        var handle = result.getResultSubpartitionStateHandles().get().iterator().next();
        Rounds.check(handle.getOffsets().size() == buffers.length, "offsets were lost");
        return null;
    }

    private long round() throws Exception {
        Path folder = Files.createTempDirectory(Path.of("/dev/shm"), "tidegate-");
        ExecutorService threads = Executors.newFixedThreadPool(SUBTASKS);
        List<ChannelStateWriter> writers = new ArrayList<>();
        try {
            JobID job = new JobID();
            JobVertexID vertex = new JobVertexID();
            var root = new org.apache.flink.core.fs.Path(folder.toUri());
            var storage =
                    new FsCheckpointStorageAccess(root, null, job, INLINE_THRESHOLD, WRITE_BUFFER);
            var factory = new ChannelStateWriteRequestExecutorFactory(job);
            CountDownLatch go = new CountDownLatch(1);
            List<Future<?>> subtasks = new ArrayList<>();
            for (int i = 0; i < SUBTASKS; i++) {
                var writer =
                        new ChannelStateWriterImpl(
                                vertex, "subtask", i, () -> storage, factory, SUBTASKS);
                writers.add(writer);
                Buffer[] buffers = buffers();
                subtasks.add(threads.submit(() -> checkpoint(go, writer, buffers)));
            }
            System.gc(); // keeps the cost of the set-up out of the timed part
            long start = System.nanoTime();
            go.countDown();
            for (Future<?> subtask : subtasks) {
                subtask.get();
            }
            long elapsed = System.nanoTime() - start;
            checkFile(folder);
            return elapsed;
        } finally {
            threads.shutdownNow();
            for (ChannelStateWriter writer : writers) {
                writer.close();
            }
            deleteTree(folder);
        }
    }

    private void checkFile(Path folder) throws Exception {
        try (Stream<Path> paths = Files.walk(folder)) {
            List<Path> files = paths.filter(Files::isRegularFile).toList();
            Rounds.check(files.size() == 1, "expected one shared file");
            long expected = 4 + (4L + size) * perSubtask * SUBTASKS;
            Rounds.check(Files.size(files.get(0)) == expected, "wrong file size");
        }
    }

    private static void deleteTree(Path root) throws Exception {
        try (Stream<Path> paths = Files.walk(root)) {
            for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(path);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        var bench = new ChannelStateBench(Integer.parseInt(args[0]), args[1].equals("heap"));
        Rounds.serve((long) bench.perSubtask * SUBTASKS, bench::round);
    }
}
