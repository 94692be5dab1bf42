// The least that a state back end needs in order to sit behind Flink's controller.
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.operators.MailboxExecutor;
import org.apache.flink.runtime.asyncprocessing.AsyncRequestContainer;
import org.apache.flink.runtime.asyncprocessing.EpochManager.ParallelMode;
import org.apache.flink.runtime.asyncprocessing.StateExecutionController;
import org.apache.flink.runtime.asyncprocessing.StateExecutor;
import org.apache.flink.runtime.asyncprocessing.StateRequest;
import org.apache.flink.runtime.asyncprocessing.declare.DeclarationManager;

abstract class BatchExecutor implements StateExecutor {
    // Flink's defaults.
    private static final int BATCH_SIZE = 1_000;
    private static final int MAX_IN_FLIGHT = 6_000;
    private static final long BUFFER_TIMEOUT_MS = 1_000;
    private static final int KEY_GROUPS = 128;

    private static final class Batch implements AsyncRequestContainer<StateRequest<?, ?, ?, ?>> {
        final List<StateRequest<?, ?, ?, ?>> requests = new ArrayList<>();

        @Override
        public void offer(StateRequest<?, ?, ?, ?> request) {
            requests.add(request);
        }

        @Override
        public boolean isEmpty() {
            return requests.isEmpty();
        }
    }

    abstract void execute(List<StateRequest<?, ?, ?, ?>> batch);

    @SuppressWarnings("unchecked")
    static void answer(StateRequest<?, ?, ?, ?> request, Object value) {
        ((StateRequest<?, ?, ?, Object>) request).getFuture().complete(value);
    }

    /** Flink's AsyncExecutionController (its subclass for state) in front of this executor. */
    final StateExecutionController<Integer> newController(MailboxExecutor mailbox) {
        return new StateExecutionController<>(
                mailbox,
                (message, cause) -> {
                    throw new IllegalStateException(message, cause);
                },
                this,
                new DeclarationManager(),
                ParallelMode.SERIAL_BETWEEN_EPOCH,
                KEY_GROUPS,
                BATCH_SIZE,
                BUFFER_TIMEOUT_MS,
                MAX_IN_FLIGHT,
                null,
                null);
    }

    @Override
    public final CompletableFuture<Void> executeBatchRequests(
            AsyncRequestContainer<StateRequest<?, ?, ?, ?>> batch) {
        execute(((Batch) batch).requests);
        return CompletableFuture.completedFuture(null); // the controller ignores it
    }

    @Override
    public final AsyncRequestContainer<StateRequest<?, ?, ?, ?>> createRequestContainer() {
        return new Batch();
    }

    @Override
    public final void executeRequestSync(StateRequest<?, ?, ?, ?> request) {
        throw new UnsupportedOperationException("only asynchronous requests are used here");
    }

    @Override
    public boolean fullyLoaded() {
        return false;
    }

    @Override
    public void shutdown() {}
}
