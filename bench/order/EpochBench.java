// The workload E1 on Flink's EpochManager.
import org.apache.flink.runtime.asyncprocessing.EpochManager;
import org.apache.flink.runtime.asyncprocessing.EpochManager.Epoch;
import org.apache.flink.runtime.asyncprocessing.EpochManager.ParallelMode;

/** One op: complete the oldest of 1,000 records in flight, then admit a new one. */
public final class EpochBench {
    private static final int IN_FLIGHT = 1_000;
    private static final int RECORDS_PER_EPOCH = 1_000;
    private static final int RECORDS = 100_000_000;

    private final EpochManager manager = new EpochManager(null); // null: parallel mode only
    private final Epoch[] ring = new Epoch[IN_FLIGHT];
    private int oldest;
    private int actionsRun;

    private void oneEpoch() {
        int slot = oldest;
        for (int i = 0; i < RECORDS_PER_EPOCH; i++) {
            manager.completeOneRecord(ring[slot]);
            ring[slot] = manager.onRecord();
            if (++slot == IN_FLIGHT) {
                slot = 0;
            }
        }
        oldest = slot;
        manager.onNonRecord(() -> actionsRun++, null, ParallelMode.PARALLEL_BETWEEN_EPOCH);
    }

    private long round() {
        for (int i = 0; i < IN_FLIGHT; i++) {
            ring[i] = manager.onRecord();
        }
        long start = System.nanoTime();
        for (int i = 0; i < RECORDS / RECORDS_PER_EPOCH; i++) {
            oneEpoch();
        }
        long elapsed = System.nanoTime() - start;
        for (Epoch epoch : ring) {
            manager.completeOneRecord(epoch);
        }
        Rounds.check(actionsRun == RECORDS / RECORDS_PER_EPOCH, "actions were lost");
        return elapsed;
    }

    public static void main(String[] args) throws Exception {
        Rounds.serve(RECORDS, () -> new EpochBench().round());
    }
}
