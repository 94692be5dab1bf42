// X5 on Flink, which NexmarkBench runs as the query "uniform". workload.hpp is the other side.
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

final class UniformKeys extends KeyedProcessFunction<Long, Long, long[]> {
    static final String QUERY = "uniform";
    static final String MEMORY = "32 mb";
    private static final int WORDS = 11;
    private static final long PRIME = 2_654_435_761L;

    /** The words, and then the count. */
    private transient ValueState<long[]> state;

    private static long mixNext(long z) {
        return NexmarkEvents.mix(z + NexmarkEvents.GAMMA);
    }

    static long keyOf(long number, long keys) {
        return number < keys
                ? number * PRIME % keys
                : Long.remainderUnsigned(mixNext(number), keys);
    }

    /** An event's key is in its field `auction`. */
    static DataStream<long[]> plan(DataStream<NexmarkEvent> in) {
        return in.map(event -> event.auction, Types.LONG)
                .keyBy(key -> key, Types.LONG)
                .process(new UniformKeys(), NexmarkQueries.LONGS);
    }

    @Override
    public void open(OpenContext context) {
        var descriptor = new ValueStateDescriptor<>("state", NexmarkQueries.LONGS);
        state = getRuntimeContext().getState(descriptor);
    }

    @Override
    public void processElement(Long key, Context ctx, Collector<long[]> out) throws Exception {
        long[] held = state.value();
        if (held == null) {
            held = new long[WORDS + 1];
        }
        long count = ++held[WORDS];
        for (int i = 0; i < WORDS; i++) {
            held[i] = mixNext(held[i] + key + i);
        }
        state.update(held);
        if ((key + count) % 1024 == 0) {
            out.collect(new long[] {key, count, held[WORDS - 1]});
        }
    }
}
