package jobtab.spark;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/** What only SQL metrics tell: the files written, and which datasets a stage read. */
final class Executions {
  private static final int MOST_EXECUTIONS = 256;
  private static final int MOST_PER_EXECUTION = 4096;

  static final class Scan {
    long id;
    String dataset;
    boolean readsColumns;
    final List<Long> metrics = new ArrayList<>();
    Long sizeMetric;
  }

  private static final class Execution {
    String callSite;
    final Map<Long, Scan> scans = new HashMap<>();
    final Set<Long> fileCounts = new HashSet<>();
    /** The values that the driver gave its metrics, by accumulator. */
    final Map<Long, Long> values = new HashMap<>();
  }

  private final TreeMap<Long, Execution> running = new TreeMap<>();

  void update(JsonNode event) {
    Execution execution =
        running.computeIfAbsent(event.path("executionId").asLong(), key -> new Execution());
    String description = event.path("description").asText();
    if (Naming.clip(description).equals(description)
        && description.matches("[A-Za-z]+ at [^ \n]+:[0-9]+")) {
      execution.callSite = description;
    }
    Deque<JsonNode> nodes = new ArrayDeque<>(Collections.singleton(event.path("sparkPlanInfo")));
    while (!nodes.isEmpty()) {
      JsonNode node = nodes.pop();
      node.path("children").forEach(nodes::push);
      addFileCounts(execution, node.path("metrics"));
      addScan(execution, node);
    }
    addFileCounts(execution, event.path("sqlPlanMetrics"));
    for (JsonNode update : event.path("accumUpdates")) {
      long id = update.path(0).asLong();
      if (execution.values.size() < MOST_PER_EXECUTION || execution.fileCounts.contains(id)) {
        execution.values.put(id, Math.max(update.path(1).asLong(), 0));
      }
    }
    if (running.size() > MOST_EXECUTIONS) {
      running.pollFirstEntry();
    }
  }

  private static void addFileCounts(Execution execution, JsonNode metrics) {
    for (JsonNode metric : metrics) {
      if (metric.path("name").asText().equals("number of written files")
          && execution.fileCounts.size() < MOST_PER_EXECUTION) {
        execution.fileCounts.add(metric.path("accumulatorId").asLong());
      }
    }
  }

  private static void addScan(Execution execution, JsonNode node) {
    String dataset = dataset(node);
    if (dataset == null
        || node.path("metrics").isEmpty()
        || execution.scans.size() >= MOST_PER_EXECUTION) {
      return;
    }
    Scan scan = new Scan();
    for (JsonNode metric : node.path("metrics")) {
      long id = metric.path("accumulatorId").asLong();
      scan.metrics.add(id);
      if (metric.path("name").asText().equals("size of files read")) {
        scan.sizeMetric = id;
      }
    }
    scan.id = Collections.min(scan.metrics);
    scan.dataset = dataset;
    scan.readsColumns =
        !node.at("/metadata/ReadSchema").asText().equals("struct<>")
            && !node.path("simpleString").asText().contains("ReadSchema: struct<>");
    execution.scans.put(scan.id, scan);
  }

  /** The table or location, if this node reads one. */
  private static String dataset(JsonNode node) {
    String[] words = node.path("nodeName").asText().trim().split("\\s+");
    String second = words.length > 1 ? words[1] : "";
    if (!words[0].endsWith("Scan") || second.equals("ExistingRDD")) {
      return null;
    }
    if (words.length == 2 && words[0].endsWith("BatchScan") && second.contains(".")) {
      return withoutCredentials(second);
    }
    if (second.matches("JDBCRelation\\(.*\\)")) {
      return withoutCredentials(second.substring(second.indexOf('(') + 1, second.length() - 1));
    }
    if (words.length == 3 && !second.startsWith("JDBCRelation(")) {
      return withoutCredentials(words[2]);
    }
    String described = after(node.path("simpleString").asText(), "Location: ");
    String paths = after(node.at("/metadata/Location").asText(described), "[").split("]", 2)[0];
    String first = paths.split(", ", 2)[0];
    // What is left of a path that Spark cut short may fit other datasets too.
    if (first.isEmpty() || first.endsWith("...")) {
      return null;
    }
    return withoutCredentials(first) + (after(paths, ", ").isEmpty() ? "" : " and others");
  }

  private static String after(String text, String mark) {
    return text.contains(mark) ? text.substring(text.indexOf(mark) + mark.length()) : "";
  }

  private static String withoutCredentials(String location) {
    return location.split("\\?", 2)[0].replaceFirst("://[^/@:]*:[^@]*@", "://");
  }

  /** Where the application's code began this execution, or null. */
  String callSite(long id) {
    return running.containsKey(id) ? running.get(id).callSite : null;
  }

  /** Forgets the execution. Gives the files that it wrote, or null if it does not say. */
  Long end(long id) {
    Execution ended = running.remove(id);
    if (ended == null) {
      return null;
    }
    // A nested execution reports the metrics of the plan around it.
    running.values().forEach(other -> ended.fileCounts.addAll(other.fileCounts));
    ended.values.keySet().retainAll(ended.fileCounts);
    return ended.values.values().stream().reduce(Long::sum).orElse(null);
  }

  /** The scans that ran in a stage which updated these accumulators. */
  Collection<Scan> scansBehind(Set<Long> accumulators) {
    Map<Long, Scan> ran = new TreeMap<>();
    for (Execution execution : running.values()) {
      for (Scan scan : execution.scans.values()) {
        if (!Collections.disjoint(accumulators, scan.metrics)) {
          ran.put(scan.id, scan);
        }
      }
    }
    return ran.values();
  }

  /** The size of the scan's files, or null. */
  Long fileBytes(Scan scan) {
    for (Execution execution : running.values()) {
      if (execution.values.containsKey(scan.sizeMetric)) {
        return execution.values.get(scan.sizeMetric);
      }
    }
    return null;
  }
}
