import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;

/** `BROKERS create` makes the topic. `BROKERS count` runs the windowed count twice, and reports the better time. */
public class FlinkKafka {
    public static void main(String[] args) throws Exception {
        if (args[1].equals("create")) {
            try (Admin admin = Admin.create(Map.<String, Object>of("bootstrap.servers", args[0]))) {
                admin.createTopics(List.of(new NewTopic("events", 4, (short) 1))).all().get();
            }
            return;
        }
        double best = Double.MAX_VALUE;
        List<?> result = null;
        for (int run = 0; run < 2; run++) {
            long start = System.nanoTime();
            result = count(args[0]);
            best = Math.min(best, (System.nanoTime() - start) / 1e9);
        }
        result.forEach(System.out::println);
        System.err.printf("seconds=%.3f%n", best);
    }

    static List<?> count(String brokers) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        env.getConfig().enableObjectReuse();
        KafkaSource<String> source = KafkaSource.<String>builder().setBootstrapServers(brokers).setTopics("events")
                .setBounded(OffsetsInitializer.latest()).setValueOnlyDeserializer(new SimpleStringSchema()).build();
        WatermarkStrategy<String> times = WatermarkStrategy.<String>forBoundedOutOfOrderness(Duration.ofMillis(500))
                .withTimestampAssigner((line, t) -> Long.parseLong(line, 0, line.indexOf(','), 10));
        List<Object> all = new ArrayList<>();
        try (var rows = env.fromSource(source, times, "events")
                .map(line -> Tuple2.of(Long.parseLong(line, line.indexOf(',') + 1, line.length(), 10), 1L))
                .returns(Types.TUPLE(Types.LONG, Types.LONG)).keyBy(e -> e.f0)
                .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10))).sum(1)
                .filter(count -> count.f1 > 2000).executeAndCollect()) {
            rows.forEachRemaining(all::add);
        }
        return all;
    }
}
