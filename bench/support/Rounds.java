// How a Flink peer is timed. The driver keeps the JVM alive and warm, and asks for one round at a
// time between rounds of tidegate.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.Callable;

final class Rounds {
    private static final int WARM_UP_ROUNDS = 3;
    private static final long WARM_UP_NANOS = 3_000_000_000L;

    private Rounds() {}

    /**
     * Warms up and prints "ready". Then, for each line of stdin, runs a round and prints its ns/op.
     * A round returns the nanoseconds that its timed part took.
     */
    static void serve(long opsPerRound, Callable<Long> round) throws Exception {
        long start = System.nanoTime();
        for (int i = 0; i < WARM_UP_ROUNDS || System.nanoTime() - start < WARM_UP_NANOS; i++) {
            round.call();
        }
        System.out.println("ready");
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        while (requests.readLine() != null) {
            System.out.println((double) round.call() / opsPerRound);
        }
    }

    static void check(boolean holds, String failure) {
        if (!holds) {
            throw new IllegalStateException(failure);
        }
    }
}
