package jobtab.spark;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Consumer;

/** Turns Spark's events, as JSON, into jobtab's. It mirrors src/adapters/spark. */
final class Reader {
  /** A SQL plan can pass the parser's usual limits. */
  static final ObjectMapper JSON =
      new ObjectMapper(
          JsonFactory.builder()
              .streamReadConstraints(
                  StreamReadConstraints.builder()
                      .maxStringLength(Integer.MAX_VALUE)
                      .maxNestingDepth(10_000)
                      .build())
              .build());

  private static final int MOST_EARLY_RECORDS = 10_000;
  private static final Map<String, BiConsumer<Application, JsonNode>> HANDLERS = new HashMap<>();

  static {
    HANDLERS.put("ResourceProfileAdded", Application::addProfile);
    HANDLERS.put("ExecutorAdded", Application::addExecutor);
    HANDLERS.put("ExecutorRemoved", Application::removeExecutor);
    HANDLERS.put("StageSubmitted", Application::submitStage);
    HANDLERS.put("StageCompleted", Application::completeStage);
    HANDLERS.put("TaskStart", Application::startTask);
    HANDLERS.put("TaskEnd", Application::endTask);
    HANDLERS.put("JobEnd", Application::endJob);
    HANDLERS.put("SQLExecutionStart", Application::updateSql);
    HANDLERS.put("SQLAdaptiveExecutionUpdate", Application::updateSql);
    HANDLERS.put("SQLAdaptiveSQLMetricUpdates", Application::updateSql);
    HANDLERS.put("DriverAccumUpdates", Application::updateSql);
    HANDLERS.put("SQLExecutionEnd", Application::endSql);
    HANDLERS.put("ApplicationEnd", Application::end);
  }

  private final Consumer<ObjectNode> out;
  /** What came before the application's start. */
  private final List<JsonNode> early = new ArrayList<>();

  private JsonNode properties = JSON.missingNode();
  private Application application;

  Reader(Consumer<ObjectNode> out) {
    this.out = out;
  }

  static boolean wants(String className) {
    String name = shortName(className);
    return HANDLERS.containsKey(name)
        || name.equals("EnvironmentUpdate")
        || name.equals("ApplicationStart");
  }

  private static String shortName(String className) {
    return className.substring(className.lastIndexOf('.') + 1).replace("SparkListener", "");
  }

  void read(String json) throws IOException {
    take(JSON.readTree(json));
  }

  private void take(JsonNode event) {
    String name = shortName(event.path("Event").asText());
    if (application != null) {
      HANDLERS.getOrDefault(name, (app, ignored) -> {}).accept(application, event);
    } else if (name.equals("EnvironmentUpdate")) {
      properties = event.path("Spark Properties");
    } else if (name.equals("ApplicationStart")) {
      application = new Application(new Setup(event, new Properties(properties, event)), out);
      early.forEach(this::take);
      early.clear();
    } else if (name.matches("ResourceProfileAdded|ExecutorAdded")
        && early.size() < MOST_EARLY_RECORDS) {
      early.add(event);
    }
  }

  void showLife(long time) {
    if (application != null) {
      application.showLife(time);
    }
  }

  boolean hasEnded() {
    return application != null && application.hasEnded();
  }
}
