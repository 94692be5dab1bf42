// The workload E2 on Flink's AsyncExecutionController.
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.flink.api.common.typeutils.base.LongSerializer;
import org.apache.flink.runtime.asyncprocessing.RecordContext;
import org.apache.flink.runtime.asyncprocessing.StateExecutionController;
import org.apache.flink.runtime.asyncprocessing.StateRequest;
import org.apache.flink.runtime.asyncprocessing.StateRequestType;
import org.apache.flink.runtime.state.v2.AbstractValueState;
import org.apache.flink.streaming.runtime.tasks.mailbox.MailboxDefaultAction;
import org.apache.flink.streaming.runtime.tasks.mailbox.MailboxProcessor;

/**
 * One op: a record that does an async get and then an async put of the value plus one, inside
 * Flink's own mailbox loop.
 *
 * <p>Arguments: same|other, the thread that serves the state; and direct|syncpoint. With syncpoint
 * a record takes its key before its code runs, as in Flink's operators; direct leaves that out.
 */
public final class KeyedBench implements MailboxDefaultAction {
    private static final int RECORDS = 1_000_000;
    private static final int KEY_COUNT = 1_000_000;
    private static final int RECORDS_PER_WATERMARK = 10_000;

    /** State is an array indexed by key, so that the controller is what gets measured. */
    private static final class ArrayState extends BatchExecutor {
        final long[] values = new long[KEY_COUNT];
        final ExecutorService worker; // null: run on the calling thread
        final AtomicInteger busy = new AtomicInteger();

        ArrayState(ExecutorService worker) {
            this.worker = worker;
        }

        @Override
        void execute(List<StateRequest<?, ?, ?, ?>> batch) {
            if (worker == null) {
                batch.forEach(this::apply);
                return;
            }
            busy.incrementAndGet();
            worker.execute(
                    () -> {
                        int last = batch.size() - 1;
                        for (int i = 0; i < last; i++) {
                            apply(batch.get(i));
                        }
                        // Idle before the last answer, or the controller could wake, find this
                        // executor still loaded and sleep for a millisecond.
                        busy.decrementAndGet();
                        apply(batch.get(last));
                    });
        }

        private void apply(StateRequest<?, ?, ?, ?> request) {
            int key = (Integer) request.getRecordContext().getKey();
            if (request.getRequestType() == StateRequestType.VALUE_GET) {
                answer(request, values[key]);
            } else {
                values[key] = (Long) request.getPayload();
                answer(request, null);
            }
        }

        @Override
        public boolean fullyLoaded() {
            return busy.get() > 0;
        }
    }

    private final int[] keys;
    private final boolean syncPoint;
    private final MailboxProcessor mailbox = new MailboxProcessor(this);
    private final StateExecutionController<Integer> controller;
    private final AbstractValueState<Integer, Void, Long> state;
    private int next;
    private int watermarks;

    private KeyedBench(int[] keys, ArrayState backend, boolean syncPoint) {
        this.keys = keys;
        this.syncPoint = syncPoint;
        controller = backend.newController(mailbox.getMailboxExecutor(0));
        state = new AbstractValueState<>(controller, LongSerializer.INSTANCE);
    }

    private void increment() {
        state.asyncValue().thenAccept(value -> state.asyncUpdate(value + 1));
    }

    @Override
    public void runDefaultAction(Controller loop) {
        Integer key = keys[next++];
        RecordContext<Integer> context = controller.buildContext(key, key);
        context.retain();
        controller.setCurrentContext(context);
        if (syncPoint) {
            controller.syncPointRequestWithCallback(this::increment, false);
        } else {
            increment();
        }
        context.release();
        if (next % RECORDS_PER_WATERMARK == 0) {
            controller.processNonRecord(null, () -> watermarks++);
        }
        if (next == keys.length) {
            controller.drainInflightRecords(0);
            loop.allActionsCompleted();
        }
    }

    private long round() throws Exception {
        long start = System.nanoTime();
        mailbox.runMailboxLoop();
        long elapsed = System.nanoTime() - start;
        controller.close();
        Rounds.check(watermarks == RECORDS / RECORDS_PER_WATERMARK, "watermarks were lost");
        return elapsed;
    }

    /** Output number i of the generator splitmix64, seeded with 0. */
    private static long splitmix64(long i) {
        long z = (i + 1) * 0x9E3779B97F4A7C15L;
        z = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
        z = (z ^ (z >>> 27)) * 0x94D049BB133111EBL;
        return z ^ (z >>> 31);
    }

    public static void main(String[] args) throws Exception {
        ExecutorService worker = args[0].equals("other") ? Executors.newFixedThreadPool(1) : null;
        boolean syncPoint = args[1].equals("syncpoint");

        int[] keys = new int[RECORDS];
        long[] expected = new long[KEY_COUNT];
        for (int i = 0; i < RECORDS; i++) {
            keys[i] = (int) Long.remainderUnsigned(splitmix64(i), KEY_COUNT);
            expected[keys[i]]++;
        }
        try {
            Rounds.serve(
                    RECORDS,
                    () -> {
                        ArrayState backend = new ArrayState(worker);
                        long elapsed = new KeyedBench(keys, backend, syncPoint).round();
                        Rounds.check(Arrays.equals(backend.values, expected), "wrong counts");
                        return elapsed;
                    });
        } finally {
            if (worker != null) {
                worker.shutdownNow();
            }
        }
    }
}
