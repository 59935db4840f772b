import java.util.List;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.*;
import org.apache.flink.api.common.state.*;
import org.apache.flink.api.common.typeinfo.*;
import org.apache.flink.api.java.tuple.*;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.functions.windowing.WindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.*;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The Nexmark queries, on the DataStream API, with object reuse and incremental aggregates. */
class FlinkNexmark {
    static final TypeInformation<Tuple4<Long, Long, Long, Long>> NUMBERS = Types.TUPLE(Types.LONG, Types.LONG, Types.LONG, Types.LONG);
    static final Duration TEN = Duration.ofSeconds(10), TWO = Duration.ofSeconds(2);

    /** Bids are (auction, bidder, price, ts), and auctions are (id, seller, category, ts). */
    static DataStream<Tuple4<Long, Long, Long, Long>> numbers(StreamExecutionEnvironment env, String table) {
        return env.readTextFile("nexmark/" + table + ".csv").filter(line -> Character.isDigit(line.charAt(0))).map(line -> {
            int a = line.indexOf(','), b = line.indexOf(',', a + 1), c = line.indexOf(',', b + 1);
            return Tuple4.of(Long.parseLong(line, 0, a, 10), Long.parseLong(line, a + 1, b, 10),
                    Long.parseLong(line, b + 1, c, 10), Long.parseLong(line, c + 1, line.length(), 10));
        }).returns(NUMBERS).assignTimestampsAndWatermarks(
                WatermarkStrategy.<Tuple4<Long, Long, Long, Long>>forMonotonousTimestamps().withTimestampAssigner((e, t) -> e.f3));
    }

    static DataStream<Tuple5<Long, String, String, String, Long>> people(StreamExecutionEnvironment env) {
        return env.readTextFile("nexmark/people.csv").filter(line -> Character.isDigit(line.charAt(0))).map(line -> {
            String[] f = line.split(",");
            return Tuple5.of(Long.parseLong(f[0]), f[1], f[2], f[3], Long.parseLong(f[4]));
        }).returns(Types.TUPLE(Types.LONG, Types.STRING, Types.STRING, Types.STRING, Types.LONG)).assignTimestampsAndWatermarks(
                WatermarkStrategy.<Tuple5<Long, String, String, String, Long>>forMonotonousTimestamps().withTimestampAssigner((e, t) -> e.f4));
    }

    static List<?> run(String query) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.getConfig().enableObjectReuse();
        switch (query) {
            case "q3":
                return FlinkJobs.collect(people(env).filter(p -> p.f3.equals("OR") || p.f3.equals("ID") || p.f3.equals("CA")).keyBy(p -> p.f0)
                        .connect(numbers(env, "auctions").filter(a -> a.f2 == 10).keyBy(a -> a.f1)).process(new Sellers()));
            case "q5":
                return FlinkJobs.collect(numbers(env, "bids").map(b -> Tuple2.of(b.f0, 1L)).returns(FlinkJobs.LL).keyBy(b -> b.f0)
                        .window(SlidingEventTimeWindows.of(TEN, TWO)).reduce(FlinkNexmark::add, new Counted())
                        .map(r -> Tuple2.of(r.f3, r.f1)).returns(FlinkJobs.LL).windowAll(TumblingEventTimeWindows.of(TWO)).max(1));
            case "q7":
                return FlinkJobs.collect(numbers(env, "bids").map(b -> Tuple2.of(b.f0, b.f2)).returns(FlinkJobs.LL)
                        .windowAll(TumblingEventTimeWindows.of(TEN)).maxBy(1));
            case "q8":
                return FlinkJobs.collect(people(env).coGroup(numbers(env, "auctions")).where(p -> p.f0).equalTo(a -> a.f1)
                        .window(TumblingEventTimeWindows.of(TEN)).apply((joined, opened, out) -> {
                            if (joined.iterator().hasNext() && opened.iterator().hasNext()) {
                                out.collect(Tuple2.of(joined.iterator().next().f0, joined.iterator().next().f1));
                            }
                        }, Types.<Tuple2<Long, String>>TUPLE(Types.LONG, Types.STRING)));
            case "q11":
                return FlinkJobs.collect(numbers(env, "bids").map(b -> Tuple2.of(b.f1, 1L)).returns(FlinkJobs.LL).keyBy(b -> b.f0)
                        .window(EventTimeSessionWindows.withGap(TEN)).reduce(FlinkNexmark::add, new Counted()));
            default:
                throw new IllegalArgumentException(query);
        }
    }

    static Tuple2<Long, Long> add(Tuple2<Long, Long> a, Tuple2<Long, Long> b) {
        return Tuple2.of(a.f0, a.f1 + b.f1);
    }

    static class Counted implements WindowFunction<Tuple2<Long, Long>, Tuple4<Long, Long, Long, Long>, Long, TimeWindow> {
        public void apply(Long key, TimeWindow window, Iterable<Tuple2<Long, Long>> counts, Collector<Tuple4<Long, Long, Long, Long>> out) {
            out.collect(Tuple4.of(key, counts.iterator().next().f1, window.getStart(), window.getEnd()));
        }
    }

    static class Sellers extends KeyedCoProcessFunction<Long, Tuple5<Long, String, String, String, Long>,
            Tuple4<Long, Long, Long, Long>, Tuple4<String, String, String, Long>> {
        transient ValueState<Tuple3<String, String, String>> person;
        transient ListState<Long> waiting;

        public void open(OpenContext context) {
            person = getRuntimeContext().getState(new ValueStateDescriptor<>("person", Types.TUPLE(Types.STRING, Types.STRING, Types.STRING)));
            waiting = getRuntimeContext().getListState(new ListStateDescriptor<>("waiting", Types.LONG));
        }

        public void processElement1(Tuple5<Long, String, String, String, Long> p, Context context,
                Collector<Tuple4<String, String, String, Long>> out) throws Exception {
            person.update(Tuple3.of(p.f1, p.f2, p.f3));
            for (long auction : waiting.get()) {
                out.collect(Tuple4.of(p.f1, p.f2, p.f3, auction));
            }
            waiting.clear();
        }

        public void processElement2(Tuple4<Long, Long, Long, Long> auction, Context context,
                Collector<Tuple4<String, String, String, Long>> out) throws Exception {
            Tuple3<String, String, String> p = person.value();
            if (p == null) {
                waiting.add(auction.f0);
            } else {
                out.collect(Tuple4.of(p.f0, p.f1, p.f2, auction.f0));
            }
        }
    }
}
