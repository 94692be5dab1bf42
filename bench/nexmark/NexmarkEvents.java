// The events that README.md defines, as a Flink source.
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.Watermark;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.api.connector.source.lib.util.IteratorSourceEnumerator;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;

final class NexmarkEvents {
    static final long GAMMA = 0x9E3779B97F4A7C15L;
    private static final long SEED = 1;
    private static final long LAG_MS = 1_000;
    private static final int BLOCK = 1_000;

    private NexmarkEvents() {}

    static long mix(long z) {
        z = (z ^ z >>> 30) * 0xBF58476D1CE4E5B9L;
        z = (z ^ z >>> 27) * 0x94D049BB133111EBL;
        return z ^ z >>> 31;
    }

    private static final class Generator {
        static final long FIRST_TIME = 1_700_000_000_000L;
        static final String[] CITIES = {
            "Astoria", "Boise", "Casper", "Eugene", "Fresno", "Olympia", "Tacoma", "Yuma"
        };
        static final String[] STATES = {"AZ", "CA", "ID", "OR", "WA", "WY"};
        static final String[] CHANNELS = {"app", "mail", "phone", "web"};
        static final long[] TENS = {1, 10, 100, 1_000, 10_000, 100_000};

        static int pick(long word, int lane, long n) {
            return (int) ((word >>> 16 * (lane % 4) & 0xFFFF) * n >>> 16);
        }

        static long near(long word, int lane, long newest, long span) {
            long low = Math.max(0, newest + 1 - span);
            return low + pick(word, lane, newest + 11 - low);
        }

        /** Returns a if n is positive and b if it is zero, with no branch to mispredict. */
        static long choose(long n, long a, long b) {
            return b ^ (a ^ b) & -n >> 63;
        }

        static String text(long word, int length) {
            char[] letters = new char[length];
            for (int j = 0; j < length; j++) {
                letters[j] = (char) ('a' + (word >>> 4 * j & 15));
            }
            return new String(letters);
        }

        static void fill(NexmarkEvent e, long i) {
            long base = SEED + 3 * i * GAMMA;
            long w0 = mix(base + GAMMA);
            long w1 = mix(base + 2 * GAMMA);
            long group = i / 50;
            long place = i % 50;
            long delay = pick(w0, 0, 10_000);
            e.time = FIRST_TIME + i / 10 - (delay & delay - 999 >> 63);
            if (place == 0) {
                e.kind = NexmarkEvent.PERSON;
                e.person = group;
                e.text = text(mix(base + 3 * GAMMA), 6 + pick(w0, 1, 7));
                e.city = CITIES[pick(w0, 2, 8)];
                e.state = STATES[pick(w0, 3, 6)];
            } else if (place <= 3) {
                e.kind = NexmarkEvent.AUCTION;
                e.auction = 3 * group + place - 1;
                e.person = choose(pick(w0, 1, 4), group / 100 * 100, near(w0, 2, group, 1_000));
                e.category = 10 + pick(w0, 3, 5);
                e.expires = e.time + 1 + pick(w1, 4, 333);
                e.text = text(mix(base + 3 * GAMMA), 8 + pick(w1, 5, 8));
            } else {
                long newest = 3 * group + 2;
                e.kind = NexmarkEvent.BID;
                e.auction = choose(pick(w0, 1, 2), newest / 100 * 100, near(w0, 2, newest, 100));
                e.person =
                        choose(pick(w0, 3, 4), group / 100 * 100 + 1, near(w1, 4, group, 10_000));
                if (place == 49) {
                    e.person = group % 2_000;
                }
                e.price = (100 + pick(w1, 5, 900)) * TENS[pick(w1, 6, 6)];
                e.text = CHANNELS[pick(w1, 7, 4)];
            }
        }
    }

    /** Source s of n makes blocks s, s + n, ... Its split holds the next event's number. */
    record Events(long count, int sources, boolean uniformKeys)
            implements Source<NexmarkEvent, NumberSequenceSplit, Collection<NumberSequenceSplit>> {
        @Override
        public Boundedness getBoundedness() {
            return Boundedness.BOUNDED;
        }

        @Override
        public SourceReader<NexmarkEvent, NumberSequenceSplit> createReader(
                SourceReaderContext context) {
            return new Reader(this, context);
        }

        @Override
        public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>>
                createEnumerator(SplitEnumeratorContext<NumberSequenceSplit> context) {
            List<NumberSequenceSplit> splits = new ArrayList<>();
            for (long s = 0; s < sources && s * BLOCK < count; s++) {
                splits.add(new NumberSequenceSplit(Long.toString(s), s * BLOCK, count - 1));
            }
            return restoreEnumerator(context, splits);
        }

        @Override
        public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>>
                restoreEnumerator(
                        SplitEnumeratorContext<NumberSequenceSplit> context,
                        Collection<NumberSequenceSplit> splits) {
            return new IteratorSourceEnumerator<>(context, splits);
        }

        @Override
        public SimpleVersionedSerializer<NumberSequenceSplit> getSplitSerializer() {
            return new NumberSequenceSource(0, 0).getSplitSerializer();
        }

        @Override
        public SimpleVersionedSerializer<Collection<NumberSequenceSplit>>
                getEnumeratorCheckpointSerializer() {
            return new NumberSequenceSource(0, 0).getEnumeratorCheckpointSerializer();
        }
    }

    private static final class Reader implements SourceReader<NexmarkEvent, NumberSequenceSplit> {
        private final Events events;
        private final SourceReaderContext context;
        private final CompletableFuture<Void> assigned = new CompletableFuture<>();
        private final CompletableFuture<Void> ready =
                CompletableFuture.allOf(assigned, NexmarkBench.Run.current.go);
        private final NexmarkEvent event = new NexmarkEvent();
        private String splitId;
        private long next = Long.MAX_VALUE;
        private long newest;

        Reader(Events events, SourceReaderContext context) {
            this.events = events;
            this.context = context;
        }

        @Override
        public void start() {
            if (splitId == null) {
                context.sendSplitRequest();
            }
        }

        @Override
        public InputStatus pollNext(ReaderOutput<NexmarkEvent> out) {
            if (!ready.isDone()) {
                return InputStatus.NOTHING_AVAILABLE;
            }
            if (next >= events.count) {
                return InputStatus.END_OF_INPUT;
            }
            for (long i = next, end = Math.min(next + BLOCK, events.count); i < end; i++) {
                if (events.uniformKeys) {
                    event.auction = UniformKeys.keyOf(i, events.count / 2);
                } else {
                    Generator.fill(event, i);
                }
                newest = Math.max(newest, event.time);
                out.collect(event, event.time);
            }
            out.emitWatermark(new Watermark(newest - LAG_MS));
            next += (long) BLOCK * events.sources;
            return InputStatus.MORE_AVAILABLE;
        }

        @Override
        public List<NumberSequenceSplit> snapshotState(long checkpoint) {
            return next < events.count
                    ? List.of(new NumberSequenceSplit(splitId, next, events.count - 1))
                    : List.of();
        }

        @Override
        public CompletableFuture<Void> isAvailable() {
            return ready;
        }

        @Override
        public void addSplits(List<NumberSequenceSplit> splits) {
            if (splits.size() != 1 || splitId != null) {
                throw new IllegalStateException("a reader takes one split");
            }
            splitId = splits.get(0).splitId();
            next = splits.get(0).from();
            assigned.complete(null);
        }

        @Override
        public void notifyNoMoreSplits() {
            assigned.complete(null);
        }

        @Override
        public void close() {}
    }
}
