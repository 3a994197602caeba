import java.time.Duration;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * Counts the views of each page in each minute, exactly once.
 *
 * <p>Usage: PageViews SEEDS STATE_DIR [PAGE]. Having written a count of PAGE, it hangs with its transaction open.
 */
public class PageViews {
    public static void main(String[] args) {
        Properties config = new Properties();
        config.put("application.id", "page-views");
        config.put("bootstrap.servers", args[0]);
        config.put("state.dir", args[1]);
        config.put("processing.guarantee", "exactly_once_v2");
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        // With no cache every count is published, so a lost or repeated view shows at once.
        config.put("statestore.cache.max.bytes", 0);
        // These only shorten waits.
        config.put("repartition.purge.interval.ms", 1000);
        config.put("session.timeout.ms", 6000);
        config.put("heartbeat.interval.ms", 500);

        KafkaStreams streams = new KafkaStreams(topology(args.length > 2 ? args[2] : null), config);
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    /** Reads visitor and page from "views", and writes page@window and count to "counts". */
    private static Topology topology(String pageToHangOn) {
        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> counts = builder.<String, String>stream("views")
            .groupBy((visitor, page) -> page, Grouped.as("by-page"))
            .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofDays(1)))
            .count(Materialized.as("per-minute"))
            .toStream()
            .map((page, count) -> KeyValue.pair(page.key() + "@" + page.window().start(), count.toString()));
        counts.to("counts");
        if (pageToHangOn != null) {
            counts.foreach((key, count) -> {
                while (key.startsWith(pageToHangOn + "@")) {
                    LockSupport.park();
                }
            });
        }
        return builder.build();
    }
}
