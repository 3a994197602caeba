import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Properties;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Drives Kafka's Java client from standard input, so that one JVM can play many producers and consumers.
 *
 * <p>Usage: Client SEEDS [KEY=VALUE...]. A command is a line of words, and {@link #run} lists them. Each is answered with
 * "answer ok RESULT" or "answer failed EXCEPTION". Consumers print "record NAME VALUE" as they read.
 * A client's settings are the defaults, but for the KEY=VALUE arguments and the words that end its command.
 */
public class Client {
    private static final Duration POLL = Duration.ofMillis(200);

    private final String seeds;
    private final List<String> common;
    private final Admin admin;
    private final Map<String, KafkaProducer<String, String>> producers = new HashMap<>();
    private final Map<String, Member> members = new HashMap<>();

    private Client(String seeds, List<String> common) {
        this.seeds = seeds;
        this.common = common;
        this.admin = Admin.create(settings("admin", List.of()));
    }

    public static void main(String[] args) throws IOException {
        Client client = new Client(args[0], after(1, List.of(args)));
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            try {
                System.out.println("answer ok " + client.run(List.of(line.split(" "))));
            } catch (Exception failure) {
                failure.printStackTrace();
                System.out.println("answer failed " + rootCause(failure).getClass().getSimpleName());
            }
        }
    }

    private static Throwable rootCause(Throwable failure) {
        return failure.getCause() == null ? failure : rootCause(failure.getCause());
    }

    private String run(List<String> words) throws Exception {
        String name = words.get(1);
        List<String> args = words.subList(2, words.size());
        switch (words.get(0)) {
            case "create" -> create(name, Integer.parseInt(args.get(0)));
            case "producer" -> producers.put(name, newProducer(name, args));
            case "send" -> send(producers.get(name), args.get(0), after(1, args));
            case "init" -> producers.get(name).initTransactions();
            case "begin" -> producers.get(name).beginTransaction();
            case "commit" -> producers.get(name).commitTransaction();
            case "abort" -> producers.get(name).abortTransaction();
            case "relay" -> relay(producers.get(name), args.get(0), args.get(1), Integer.parseInt(args.get(2)), after(3, args));
            case "join" -> members.put(name, new Member(name, subscribe(name, args.get(0), after(1, args))));
            case "leave" -> members.remove(name).leave();
            case "describe" -> {
                return describe(name);
            }
            default -> throw new IllegalArgumentException("unknown command " + words.get(0));
        }
        return "";
    }

    private static List<String> after(int count, List<String> words) {
        return words.subList(count, words.size());
    }

    private Properties settings(String name, List<String> overrides) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", seeds);
        settings.put("client.id", name);
        for (String override : Stream.concat(common.stream(), overrides.stream()).toList()) {
            String[] pair = override.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        return settings;
    }

    private void create(String topic, int partitions) throws Exception {
        admin.createTopics(List.of(new NewTopic(topic, Optional.of(partitions), Optional.empty()))).all().get();
    }

    private KafkaProducer<String, String> newProducer(String name, List<String> overrides) {
        return new KafkaProducer<>(settings(name, overrides), new StringSerializer(), new StringSerializer());
    }

    /** Writes each value under itself as the key, and waits for the acknowledgements. */
    private static void send(KafkaProducer<String, String> producer, String topic, List<String> values) throws Exception {
        List<Future<RecordMetadata>> acks = new ArrayList<>();
        for (String value : values) {
            acks.add(producer.send(new ProducerRecord<>(topic, value, value)));
        }
        for (Future<RecordMetadata> ack : acks) {
            ack.get();
        }
    }

    private KafkaConsumer<String, String> subscribe(String name, String topic, List<String> overrides) {
        var consumer = new KafkaConsumer<>(settings(name, overrides), new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    /** Copies a group's next records, and adds its offsets to the producer's open transaction. */
    private void relay(KafkaProducer<String, String> producer, String from, String to, int count, List<String> overrides)
            throws Exception {
        try (var consumer = subscribe("relay", from, overrides)) {
            List<String> values = new ArrayList<>();
            Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
            while (values.size() < count) {
                for (var record : consumer.poll(POLL)) {
                    if (values.size() < count) {
                        values.add(record.value());
                        offsets.put(new TopicPartition(from, record.partition()), new OffsetAndMetadata(record.offset() + 1));
                    }
                }
            }
            send(producer, to, values);
            producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
        }
    }

    /** Gives a group's type and state, then each member as NAME:PROTOCOL:PARTITIONS. */
    private String describe(String id) throws Exception {
        var group = admin.describeConsumerGroups(List.of(id)).all().get().get(id);
        return group.type() + " " + group.groupState() + " " + group.members().stream()
            .map(member -> String.format("%s:%s:%d",
                member.clientId(),
                member.upgraded().orElse(false) ? "consumer" : "classic",
                member.assignment().topicPartitions().size()))
            .sorted()
            .collect(Collectors.joining(" "));
    }

    /** A consumer that prints what it reads, on a thread of its own. */
    private static final class Member {
        private final FutureTask<Void> polling;
        private volatile boolean leaving;

        Member(String name, KafkaConsumer<String, String> consumer) {
            polling = new FutureTask<>(() -> {
                try (consumer) {
                    while (!leaving) {
                        consumer.poll(POLL).forEach(record -> System.out.println("record " + name + " " + record.value()));
                    }
                } catch (RuntimeException failure) {
                    failure.printStackTrace();
                    throw failure;
                }
                return null;
            });
            new Thread(polling, name).start();
        }

        /** Returns once the consumer has committed and closed, or throws what ended it before. */
        void leave() throws Exception {
            leaving = true;
            polling.get();
        }
    }
}
