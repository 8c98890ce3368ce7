package peer;

import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.flink.formats.json.JsonDeserializationSchema;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * {@code Turns BROKERS TOPIC FOLDER} runs the job once for each line of input. It writes the runs to
 * FOLDER/runs.jsonl, and prints the time taken.
 */
public final class Turns {
    /** When the job's first source opened. Starting the cluster does not count against Flink. */
    private static final AtomicReference<Clocks> OPENED = new AtomicReference<>();

    private record Clocks(double seconds, double cpuSeconds) {
        static Clocks now() {
            var system = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
            return new Clocks(System.nanoTime() / 1e9, system.getProcessCpuTime() / 1e9);
        }
    }

    private Turns() { }

    public static void main(String[] args) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        while (requests.readLine() != null) {
            takeTurn(args[0], args[1], Path.of(args[2]));
        }
    }

    private static void takeTurn(String brokers, String topic, Path folder) throws Exception {
        OPENED.set(null);
        var parser = new JsonDeserializationSchema<>(Event.class, () -> {
            OPENED.compareAndSet(null, Clocks.now());
            return new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);
        });
        List<Share> runs = new ArrayList<>();
        CostJob.runs(brokers, topic, parser, folder.resolve("checkpoints"))
                .executeAndCollect()
                .forEachRemaining(runs::add);
        Clocks ended = Clocks.now();

        ObjectMapper json = new ObjectMapper();
        List<String> lines = new ArrayList<>();
        for (Share total : runs) {
            String[] name = total.run.split("/", 3);
            lines.add(json.writeValueAsString(Map.of("namespace", name[0], "job", name[1],
                    "run", name[2], "cost", total.cost, "read_ratio", total.readRatio())));
        }
        Files.write(folder.resolve("runs.jsonl"), lines);
        System.out.println(json.writeValueAsString(Map.of(
                "seconds", ended.seconds() - OPENED.get().seconds(),
                "cpu_seconds", ended.cpuSeconds() - OPENED.get().cpuSeconds())));
    }
}
