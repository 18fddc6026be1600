import java.util.List;
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topic settings as managed clusters do. The start of a topic's name chooses the rules. */
public class Policy implements CreateTopicPolicy {
    public void validate(RequestMetadata request) {
        request.configs().forEach((name, value) -> {
            if (!allows(request.topic().split("[-.]")[0], name, value)) {
                throw new PolicyViolationException("Not allowed here");
            }
        });
    }

    private static boolean allows(String rules, String name, String value) {
        return switch (rules) {
            case "confluent" -> !name.equals("min.cleanable.dirty.ratio")
                && !(name.equals("segment.bytes") && Long.parseLong(value) < 50 << 20);
            case "serverless" -> List.of("cleanup.policy", "retention.bytes", "retention.ms").contains(name);
            case "timed" -> !name.equals("retention.bytes")
                && !(name.equals("segment.ms") && Long.parseLong(value) < 3_600_000);
            case "uncompacted" -> !value.equals("compact");
            default -> true;
        };
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
