// The queries of README.md on Flink.
//
// Records that hold only integers are long[]: unlike tuples and POJOs, Flink serializes those with
// neither boxing nor reflection. Kryo is switched off, so a type that needed it would fail.
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.api.java.tuple.Tuple5;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.DataStreamUtils;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

final class NexmarkQueries {
    private static final Duration WINDOW = Duration.ofSeconds(10);
    private static final Duration SLIDE = Duration.ofSeconds(2);
    private static final Duration GAP = Duration.ofSeconds(10);
    static final TypeInformation<long[]> LONGS =
            PrimitiveArrayTypeInfo.LONG_PRIMITIVE_ARRAY_TYPE_INFO;

    private NexmarkQueries() {}

    private static long fnv(String ascii) {
        long h = 0xCBF29CE484222325L;
        for (int i = 0; i < ascii.length(); i++) {
            h = (h ^ ascii.charAt(i)) * 0x100000001B3L;
        }
        return h;
    }

    /** Fills `to` and returns true, or drops the event. */
    private interface Projection extends Serializable {
        boolean fill(NexmarkEvent e, long[] to);
    }

    /** A filter and projection into one reused record, so a keyBy must come next. */
    private static DataStream<long[]> project(
            DataStream<NexmarkEvent> in, int width, Projection how) {
        long[] reused = new long[width];
        FlatMapFunction<NexmarkEvent, long[]> function =
                (e, out) -> {
                    if (how.fill(e, reused)) {
                        out.collect(reused);
                    }
                };
        return in.flatMap(function, LONGS);
    }

    private interface Totals extends AggregateFunction<long[], long[], long[]> {
        @Override
        default long[] getResult(long[] totals) {
            return totals;
        }

        @Override
        default long[] merge(long[] a, long[] b) {
            for (int i = 0; i < a.length; i++) {
                a[i] += b[i];
            }
            return a;
        }
    }

    private static final class Count implements Totals {
        @Override
        public long[] createAccumulator() {
            return new long[1];
        }

        @Override
        public long[] add(long[] record, long[] totals) {
            totals[0]++;
            return totals;
        }
    }

    /** Gives (count, sum of field 1). */
    private static final class CountAndSum implements Totals {
        @Override
        public long[] createAccumulator() {
            return new long[2];
        }

        @Override
        public long[] add(long[] record, long[] totals) {
            totals[0]++;
            totals[1] += record[1];
            return totals;
        }
    }

    /** Keeps all the records that tie for the greatest value of a field. */
    private record Greatest(int field)
            implements AggregateFunction<long[], List<long[]>, List<long[]>> {
        @Override
        public List<long[]> createAccumulator() {
            return new ArrayList<>(2);
        }

        @Override
        public List<long[]> add(long[] record, List<long[]> best) {
            long top = best.isEmpty() ? Long.MIN_VALUE : best.get(0)[field];
            if (record[field] > top) {
                best.clear();
            }
            if (record[field] >= top) {
                best.add(record.clone());
            }
            return best;
        }

        @Override
        public List<long[]> getResult(List<long[]> best) {
            return best;
        }

        @Override
        public List<long[]> merge(List<long[]> a, List<long[]> b) {
            b.forEach(record -> add(record, a));
            return a;
        }
    }

    private interface RowMaker<T> extends Serializable {
        long[] row(long key, TimeWindow window, T result);
    }

    private static WindowFunction<long[], long[], Long, TimeWindow> one(RowMaker<long[]> maker) {
        return (key, window, results, out) ->
                out.collect(maker.row(key, window, results.iterator().next()));
    }

    private static WindowFunction<List<long[]>, long[], Long, TimeWindow> each(
            RowMaker<long[]> maker) {
        return (key, window, results, out) -> {
            for (long[] result : results.iterator().next()) {
                out.collect(maker.row(key, window, result));
            }
        };
    }

    /** Of the rows whose field 0 names one window, those with the greatest value of `field`. */
    private static DataStream<long[]> greatestPerWindow(
            DataStream<long[]> rows, Duration step, int field) {
        return rows.keyBy(row -> row[0], Types.LONG)
                .window(TumblingEventTimeWindows.of(step))
                .aggregate(
                        new Greatest(field),
                        each((start, window, row) -> row),
                        Types.LIST(LONGS),
                        LONGS);
    }

    private static DataStream<long[]> sum(DataStream<NexmarkEvent> in) {
        Projection bids =
                (e, to) -> {
                    to[0] = e.auction;
                    to[1] = e.price;
                    return e.kind == NexmarkEvent.BID;
                };
        return project(in, 2, bids)
                .keyBy(bid -> bid[0], Types.LONG)
                .window(TumblingEventTimeWindows.of(WINDOW))
                .aggregate(
                        new CountAndSum(),
                        one((auction, w, t) -> new long[] {w.getStart(), auction, t[0], t[1]}),
                        LONGS,
                        LONGS);
    }

    /** Its input is (person, -1, name, city, state) or (seller, auction, "", "", ""). */
    private static final class SellerJoin
            extends KeyedProcessFunction<Long, Tuple5<Long, Long, String, String, String>, long[]> {
        static final TypeInformation<Tuple5<Long, Long, String, String, String>> INPUT =
                Types.TUPLE(Types.LONG, Types.LONG, Types.STRING, Types.STRING, Types.STRING);

        private transient ValueState<Tuple3<String, String, String>> person;
        private transient ListState<Long> waiting;

        @Override
        public void open(OpenContext context) {
            TypeInformation<Tuple3<String, String, String>> strings =
                    Types.TUPLE(Types.STRING, Types.STRING, Types.STRING);
            person = getRuntimeContext().getState(new ValueStateDescriptor<>("person", strings));
            waiting =
                    getRuntimeContext()
                            .getListState(new ListStateDescriptor<>("waiting", Types.LONG));
        }

        private static long[] row(long id, long auction, Tuple3<String, String, String> p) {
            return new long[] {id, auction, fnv(p.f0), fnv(p.f1), fnv(p.f2)};
        }

        @Override
        public void processElement(
                Tuple5<Long, Long, String, String, String> in, Context ctx, Collector<long[]> out)
                throws Exception {
            if (in.f1 < 0) {
                Tuple3<String, String, String> p = Tuple3.of(in.f2, in.f3, in.f4);
                person.update(p);
                boolean any = false;
                for (long auction : waiting.get()) {
                    out.collect(row(in.f0, auction, p));
                    any = true;
                }
                if (any) {
                    waiting.clear();
                }
                return;
            }
            Tuple3<String, String, String> p = person.value();
            if (p == null) {
                waiting.add(in.f1);
            } else {
                out.collect(row(in.f0, in.f1, p));
            }
        }
    }

    private static DataStream<long[]> q3(DataStream<NexmarkEvent> in) {
        FlatMapFunction<NexmarkEvent, Tuple5<Long, Long, String, String, String>> filter =
                (e, out) -> {
                    if (e.kind == NexmarkEvent.AUCTION && e.category == 10) {
                        out.collect(Tuple5.of(e.person, e.auction, "", "", ""));
                    } else if (e.kind == NexmarkEvent.PERSON
                            && (e.state.equals("OR")
                                    || e.state.equals("ID")
                                    || e.state.equals("CA"))) {
                        out.collect(Tuple5.of(e.person, -1L, e.text, e.city, e.state));
                    }
                };
        return in.flatMap(filter, SellerJoin.INPUT)
                .keyBy(record -> record.f0, Types.LONG)
                .process(new SellerJoin(), LONGS);
    }

    /** From bids (auction, price) and auctions (id, category, expires) to (category, price). */
    private static final class WinningBid extends KeyedProcessFunction<Long, long[], long[]> {
        private static final int OPENS = 0;
        private static final int EXPIRES = 1;
        private static final int CATEGORY = 2;
        private static final int BEST = 3;

        private transient ValueState<long[]> open;
        /** Bids (time, price) that found no open auction. */
        private transient ListState<long[]> unmatched;

        @Override
        public void open(OpenContext context) {
            open = getRuntimeContext().getState(new ValueStateDescriptor<>("open", LONGS));
            unmatched =
                    getRuntimeContext().getListState(new ListStateDescriptor<>("unmatched", LONGS));
        }

        private static boolean raise(long[] auction, long time, long price) {
            if (price <= auction[BEST] || time < auction[OPENS] || time > auction[EXPIRES]) {
                return false;
            }
            auction[BEST] = price;
            return true;
        }

        @Override
        public void processElement(long[] in, Context ctx, Collector<long[]> out) throws Exception {
            long time = ctx.timestamp();
            if (in.length == 3) {
                long[] auction = {time, in[2], in[1], 0};
                boolean any = false;
                for (long[] bid : unmatched.get()) {
                    raise(auction, bid[0], bid[1]);
                    any = true;
                }
                if (any) {
                    unmatched.clear();
                }
                open.update(auction);
                ctx.timerService().registerEventTimeTimer(auction[EXPIRES]);
                return;
            }
            long[] auction = open.value();
            if (auction == null) {
                unmatched.add(new long[] {time, in[1]});
                ctx.timerService().registerEventTimeTimer(time | 1023); // rounded, so they coalesce
            } else if (raise(auction, time, in[1])) {
                open.update(auction);
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext ctx, Collector<long[]> out) throws Exception {
            long[] auction = open.value();
            if (auction == null) {
                // An auction that has yet to arrive starts after this timer.
                List<long[]> kept = new ArrayList<>();
                for (long[] bid : unmatched.get()) {
                    if (bid[0] > time) {
                        kept.add(bid);
                    }
                }
                unmatched.update(kept);
            } else if (time == auction[EXPIRES]) {
                if (auction[BEST] > 0) {
                    out.collect(new long[] {auction[CATEGORY], auction[BEST]});
                }
                open.clear();
            }
        }
    }

    private static final class CategoryTotals extends KeyedProcessFunction<Long, long[], long[]> {
        private transient ValueState<long[]> totals;

        @Override
        public void open(OpenContext context) {
            totals = getRuntimeContext().getState(new ValueStateDescriptor<>("totals", LONGS));
        }

        @Override
        public void processElement(long[] in, Context ctx, Collector<long[]> out) throws Exception {
            long[] row = totals.value();
            if (row == null) {
                row = new long[] {in[0], 0, 0};
                ctx.timerService().registerEventTimeTimer(Long.MAX_VALUE);
            }
            row[1]++;
            row[2] += in[1];
            totals.update(row);
        }

        @Override
        public void onTimer(long time, OnTimerContext ctx, Collector<long[]> out) throws Exception {
            out.collect(totals.value());
        }
    }

    private static DataStream<long[]> q4(DataStream<NexmarkEvent> in) {
        long[] bid = new long[2];
        FlatMapFunction<NexmarkEvent, long[]> auctionsAndBids =
                (e, out) -> {
                    if (e.kind == NexmarkEvent.BID) {
                        bid[0] = e.auction;
                        bid[1] = e.price;
                        out.collect(bid);
                    } else if (e.kind == NexmarkEvent.AUCTION) {
                        out.collect(new long[] {e.auction, e.category, e.expires});
                    }
                };
        return in.flatMap(auctionsAndBids, LONGS)
                .keyBy(record -> record[0], Types.LONG)
                .process(new WinningBid(), LONGS)
                .keyBy(win -> win[0], Types.LONG)
                .process(new CategoryTotals(), LONGS);
    }

    /** Counts 2 s panes first, as Flink's sliding windows would update five counts for each bid. */
    private static DataStream<long[]> q5(DataStream<NexmarkEvent> in) {
        Projection bids =
                (e, to) -> {
                    to[0] = e.auction;
                    return e.kind == NexmarkEvent.BID;
                };
        DataStream<long[]> panes =
                project(in, 1, bids)
                        .keyBy(bid -> bid[0], Types.LONG)
                        .window(TumblingEventTimeWindows.of(SLIDE))
                        .aggregate(
                                new Count(),
                                one((auction, w, t) -> new long[] {auction, t[0]}),
                                LONGS,
                                LONGS);
        DataStream<long[]> counts =
                DataStreamUtils.reinterpretAsKeyedStream(panes, pane -> pane[0], Types.LONG)
                        .window(SlidingEventTimeWindows.of(WINDOW, SLIDE))
                        .aggregate(
                                new CountAndSum(),
                                one((auction, w, t) -> new long[] {w.getStart(), auction, t[1]}),
                                LONGS,
                                LONGS);
        return greatestPerWindow(counts, SLIDE, 2);
    }

    /** Two stages, because windowAll would pass every bid through one subtask. */
    private static DataStream<long[]> q7(DataStream<NexmarkEvent> in) {
        Projection bids =
                (e, to) -> {
                    to[0] = e.auction;
                    to[1] = e.person;
                    to[2] = e.price;
                    to[3] = e.time;
                    return e.kind == NexmarkEvent.BID;
                };
        RowMaker<long[]> row = (key, w, b) -> new long[] {w.getStart(), b[0], b[1], b[2], b[3]};
        DataStream<long[]> candidates =
                project(in, 4, bids)
                        .keyBy(bid -> bid[0] % 127, Types.LONG)
                        .window(TumblingEventTimeWindows.of(WINDOW))
                        .aggregate(new Greatest(2), each(row), Types.LIST(LONGS), LONGS);
        return greatestPerWindow(candidates, WINDOW, 3);
    }

    /** Folds (person, name) and (seller, "") into (name, has sold), where coGroup would buffer. */
    private static final class NewSeller
            implements AggregateFunction<Tuple2<Long, String>, Tuple2<String, Boolean>, String> {
        @Override
        public Tuple2<String, Boolean> createAccumulator() {
            return Tuple2.of("", false);
        }

        @Override
        public Tuple2<String, Boolean> add(Tuple2<Long, String> in, Tuple2<String, Boolean> seen) {
            if (in.f1.isEmpty()) {
                seen.f1 = true;
            } else {
                seen.f0 = in.f1;
            }
            return seen;
        }

        @Override
        public String getResult(Tuple2<String, Boolean> seen) {
            return seen.f1 ? seen.f0 : "";
        }

        @Override
        public Tuple2<String, Boolean> merge(Tuple2<String, Boolean> a, Tuple2<String, Boolean> b) {
            return Tuple2.of(a.f0.isEmpty() ? b.f0 : a.f0, a.f1 || b.f1);
        }
    }

    private static DataStream<long[]> q8(DataStream<NexmarkEvent> in) {
        FlatMapFunction<NexmarkEvent, Tuple2<Long, String>> people =
                (e, out) -> {
                    if (e.kind != NexmarkEvent.BID) {
                        String name = e.kind == NexmarkEvent.PERSON ? e.text : "";
                        out.collect(Tuple2.of(e.person, name));
                    }
                };
        WindowFunction<String, long[], Long, TimeWindow> joined =
                (id, window, names, out) -> {
                    String name = names.iterator().next();
                    if (!name.isEmpty()) {
                        out.collect(new long[] {window.getStart(), id, fnv(name)});
                    }
                };
        return in.flatMap(people, Types.TUPLE(Types.LONG, Types.STRING))
                .keyBy(record -> record.f0, Types.LONG)
                .window(TumblingEventTimeWindows.of(WINDOW))
                .aggregate(
                        new NewSeller(), joined, Types.TUPLE(Types.STRING, Types.BOOLEAN), LONGS);
    }

    private static DataStream<long[]> q11(DataStream<NexmarkEvent> in) {
        Projection bids =
                (e, to) -> {
                    to[0] = e.person;
                    return e.kind == NexmarkEvent.BID;
                };
        return project(in, 1, bids)
                .keyBy(bid -> bid[0], Types.LONG)
                .window(EventTimeSessionWindows.withGap(GAP))
                .aggregate(
                        new Count(),
                        one((bidder, w, t) -> new long[] {bidder, w.getStart(), w.getEnd(), t[0]}),
                        LONGS,
                        LONGS);
    }

    static DataStream<long[]> plan(String query, DataStream<NexmarkEvent> in) {
        return switch (query) {
            case "sum" -> sum(in);
            case "q3" -> q3(in);
            case "q4" -> q4(in);
            case "q5" -> q5(in);
            case "q7" -> q7(in);
            case "q8" -> q8(in);
            case "q11" -> q11(in);
            default -> throw new IllegalArgumentException("there is no query '" + query + "'");
        };
    }
}
