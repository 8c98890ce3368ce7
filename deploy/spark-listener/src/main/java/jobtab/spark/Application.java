package jobtab.spark;

import static jobtab.spark.Properties.first;
import static jobtab.spark.Setup.DRIVER;
import static jobtab.spark.Setup.name;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.math.BigInteger;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Consumer;
import jobtab.spark.Executions.Scan;

/** A started application as events. src/adapters/spark/application.rs gives the reasons. */
final class Application {
  private static final int ATTEMPTS_PER_STAGE_ATTEMPT = 1000;
  private static final int MOST_TRACKED = 100_000;
  private static final int COMPLETED_STAGES_KEPT = 64;
  private static final long MINUTE_MS = 60_000;
  private static final String UNDERCOUNTED =
      "Spark counted far fewer bytes read than its scans must have read, so input_bytes is too low"
          + " and the run is left out of alerts. Setting"
          + " spark.hadoop.parquet.hadoop.vectored.io.enabled=false usually cures it.";
  private static final String FALLBACK =
      "The cluster asked for spot with a fallback to on-demand, and the log does not say which it"
          + " got. Its nodes are priced as spot, except the first ones that it keeps on demand.";

  private static final class Executor {
    String host;
    final Map<String, Long> totals = new TreeMap<>();
    long reported;
    boolean running = true;
  }

  private static final class Stage {
    String name;
    double taskCpus;
    long bytes;
    long records;
  }

  private final Setup setup;
  private final Consumer<ObjectNode> out;
  private final Map<Long, JsonNode> profiles = new HashMap<>();
  private final Map<String, Executor> executors = new TreeMap<>();
  private final TreeSet<String> describedHosts = new TreeSet<>();
  private final TreeMap<Long, Stage> stages = new TreeMap<>();
  private final Deque<Long> completedStages = new ArrayDeque<>();
  private final TreeMap<Long, JsonNode> runningTasks = new TreeMap<>();
  private final Executions executions = new Executions();
  private Long outputFiles;
  private long inputBytes;
  private long undercountedBytes;
  private boolean lastJobFailed;
  private boolean ended;

  Application(Setup setup, Consumer<ObjectNode> out) {
    this.setup = setup;
    this.out = out;
    Properties properties = setup.properties;
    ObjectNode start = setup.event("run_start", setup.started);
    name(start, "version", properties.own("version"));
    for (String flag : new String[] {"backfill", "continuous"}) {
      if (properties.isTrue("spark.jobtab." + flag)) {
        start.put(flag, true);
      }
    }
    out.accept(start);
    if (setup.driverAddress != null) {
      host(DRIVER, setup.driverAddress, setup.driverSize());
      ObjectNode driver = driverEvent("task_start", setup.started).put("stage", "(driver)");
      out.accept(driver.setAll(setup.driverSize()));
    }
    if (first(properties.databricks("clusterAvailability"), "").contains("FALLBACK")) {
      caveat(FALLBACK);
    }
  }

  boolean hasEnded() {
    return ended;
  }

  private void caveat(String text) {
    out.accept(setup.event("caveat", setup.started).put("text", text));
  }

  private ObjectNode driverEvent(String type, long time) {
    String host = setup.host(DRIVER, setup.driverAddress);
    return setup.event(type, time).put("host", host).put("task", DRIVER);
  }

  private ObjectNode workerEvent(String type, long time, String id, Executor executor) {
    ObjectNode event = name(setup.event(type, time).put("host", executor.host), "worker", id);
    executor.totals.forEach(event::put);
    return event;
  }

  /** The host's name. It is described the first time. */
  private String host(String executor, String address, ObjectNode size) {
    String host = setup.host(executor, address);
    int nth = describedHosts.size();
    ObjectNode description =
        describedHosts.add(host) ? setup.describe(executor, address, size, nth) : null;
    if (description != null) {
      out.accept(description);
    }
    if (nth == MOST_TRACKED) {
      describedHosts.pollFirst();
    }
    return host;
  }

  void addProfile(JsonNode added) {
    long id = added.path("Resource Profile Id").asLong();
    if (id != 0 && profiles.size() < MOST_TRACKED) {
      profiles.put(id, added);
    }
  }

  private JsonNode profile(JsonNode user) {
    long id = user.path("Resource Profile Id").asLong();
    return profiles.getOrDefault(id, Reader.JSON.missingNode());
  }

  void addExecutor(JsonNode added) {
    String id = added.path("Executor ID").asText();
    if (ended || executors.containsKey(id) && executors.get(id).running) {
      return;
    }
    JsonNode info = added.path("Executor Info");
    JsonNode requests = profile(info).path("Executor Resource Requests");
    ObjectNode size =
        Setup.size(
            info.path("Total Cores").asDouble(),
            setup.memory(id.equals(DRIVER) ? DRIVER : "executor", requests),
            info.at("/Resources/gpu/addresses").size());
    Executor executor = new Executor();
    executor.host = host(id, info.path("Host").asText(), size);
    executor.reported = added.path("Timestamp").asLong();
    out.accept(workerEvent("worker_start", executor.reported, id, executor).setAll(size));
    if (executors.size() >= MOST_TRACKED) {
      executors.values().removeIf(known -> !known.running);
    }
    if (executors.size() < MOST_TRACKED) {
      executors.put(id, executor);
    }
  }

  void removeExecutor(JsonNode removed) {
    stopExecutor(removed.path("Executor ID").asText(), removed.path("Timestamp").asLong());
  }

  private void stopExecutor(String id, long time) {
    Executor executor = executors.get(id);
    if (executor != null && executor.running) {
      executor.running = false;
      out.accept(workerEvent("worker_stop", time, id, executor));
    }
  }

  void submitStage(JsonNode submitted) {
    JsonNode info = submitted.path("Stage Info");
    long id = info.path("Stage ID").asLong();
    showLife(info.path("Submission Time"));
    Stage stage = new Stage();
    stage.name = info.path("Stage Name").asText("").trim();
    if (stage.name.contains("withThreadLocalCaptured")) {
      long execution = submitted.at("/Properties/spark.sql.execution.id").asLong(-1);
      stage.name = first(executions.callSite(execution), stage.name);
    }
    stage.taskCpus =
        profile(info).at("/Task Resource Requests/cpus/Amount").asDouble(setup.taskCpus);
    completedStages.removeIf(completed -> completed == id);
    stages.putIfAbsent(id, stage);
    if (stages.size() > MOST_TRACKED) {
      stages.pollFirstEntry();
    }
  }

  void completeStage(JsonNode completed) {
    JsonNode info = completed.path("Stage Info");
    long id = info.path("Stage ID").asLong();
    boolean succeeded = !info.hasNonNull("Failure Reason") && info.hasNonNull("Completion Time");
    if (succeeded && stages.containsKey(id)) {
      reportReads(id, info);
    }
    completedStages.add(id);
    if (completedStages.size() > COMPLETED_STAGES_KEPT) {
      stages.remove(completedStages.poll());
    }
  }

  private void reportReads(long stageId, JsonNode info) {
    Stage stage = stages.get(stageId);
    Set<Long> accumulators = new HashSet<>();
    info.path("Accumulables").forEach(it -> accumulators.add(it.path("ID").asLong()));
    Collection<Scan> scans = executions.scansBehind(accumulators);
    long withColumns = 0;
    long all = 0;
    boolean allKnown = true;
    for (Scan scan : scans) {
      allKnown &= executions.fileBytes(scan) != null;
      long own = first(executions.fileBytes(scan), 0L);
      all += own;
      withColumns += scan.readsColumns ? own : 0;
    }
    boolean undercounted =
        withColumns >= 1 << 20 && stage.bytes < withColumns / 100 && stage.bytes < stage.records;
    undercountedBytes += undercounted ? withColumns : 0;
    for (Scan scan : scans) {
      ObjectNode read = setup.event("dataset_read", info.path("Completion Time").asLong());
      name(name(read, "stage", stage.name), "dataset", scan.dataset);
      read.put("id", stageId + "." + scan.id);
      long own = first(executions.fileBytes(scan), 0L);
      long bytes = 0;
      if (undercounted) {
        bytes = own;
      } else if (scans.size() == 1) {
        bytes = stage.bytes;
      } else if (allKnown && all > 0) {
        BigInteger product = BigInteger.valueOf(stage.bytes).multiply(BigInteger.valueOf(own));
        bytes = product.divide(BigInteger.valueOf(all)).longValue();
      }
      out.accept(bytes > 0 ? read.put("input_bytes", bytes) : read);
    }
  }

  private ObjectNode taskEvent(String type, long time, JsonNode task) {
    JsonNode info = task.path("Task Info");
    String executor = info.path("Executor ID").asText();
    String host =
        executors.containsKey(executor)
            ? executors.get(executor).host
            : host(executor, info.path("Host").asText(), null);
    long stated = info.path("Partition ID").asLong(-1);
    long partition = stated < 0 ? count(info, "/Index") : stated;
    long attempt =
        count(task, "/Stage Attempt ID") * ATTEMPTS_PER_STAGE_ATTEMPT + count(info, "/Attempt");
    return setup
        .event(type, time)
        .put("host", host)
        .put("task", task.path("Stage ID") + "." + partition)
        .put("attempt", 1 + attempt);
  }

  void startTask(JsonNode task) {
    JsonNode info = task.path("Task Info");
    Stage stage = stages.get(task.path("Stage ID").asLong());
    ObjectNode start = taskEvent("task_start", info.path("Launch Time").asLong(), task);
    name(start, "worker", info.path("Executor ID").asText());
    name(start, "stage", stage == null ? null : stage.name);
    out.accept(start.put("cpus", stage == null ? setup.taskCpus : stage.taskCpus));
    runningTasks.put(info.path("Task ID").asLong(), start.get("attempt"));
    if (runningTasks.size() > MOST_TRACKED) {
      runningTasks.pollFirstEntry();
    }
  }

  void endTask(JsonNode task) {
    String reason = task.at("/Task End Reason/Reason").asText();
    if (reason.equals("Resubmitted")) {
      return;
    }
    boolean succeeded = reason.equals("Success");
    boolean aborted = reason.equals("TaskKilled") || reason.equals("TaskCommitDenied");
    JsonNode info = task.path("Task Info");
    if (!runningTasks.containsKey(info.path("Task ID").asLong())) {
      startTask(task);
    }
    long time = Math.max(count(info, "/Finish Time"), count(info, "/Launch Time"));
    ObjectNode stop = taskEvent("task_stop", time, task);
    JsonNode startedAs = runningTasks.remove(info.path("Task ID").asLong());
    stop.set("attempt", first(startedAs, stop.get("attempt")));
    stop.put("status", succeeded ? "succeeded" : aborted ? "aborted" : "failed");
    JsonNode metrics = task.path("Task Metrics");
    Map<String, Long> counters = counters(metrics, succeeded);
    counters.forEach(stop::put);
    if (metrics.has("Executor CPU Time")) {
      long nanos =
          count(metrics, "/Executor CPU Time") + count(metrics, "/Executor Deserialize CPU Time");
      stop.put("cpu_used_seconds", nanos / 1000 / 1e6);
    }
    out.accept(stop);

    long bytes = counters.getOrDefault("input_bytes", 0L);
    inputBytes += bytes;
    Stage stage = stages.get(task.path("Stage ID").asLong());
    if (succeeded && stage != null) {
      stage.bytes += bytes;
      stage.records += count(metrics, "/Input Metrics/Records Read");
    }
    String id = info.path("Executor ID").asText();
    Executor executor = executors.get(id);
    if (executor != null && executor.running) {
      counters.forEach((counter, value) -> executor.totals.merge(counter, value, Long::sum));
      if (time - executor.reported >= MINUTE_MS) {
        executor.reported = time;
        out.accept(workerEvent("counters", time, id, executor));
      }
    }
  }

  private static Map<String, Long> counters(JsonNode metrics, boolean succeeded) {
    Map<String, Long> counters = new TreeMap<>();
    if (succeeded) {
      counters.put("output_bytes", count(metrics, "/Output Metrics/Bytes Written"));
      counters.put("published_bytes", count(metrics, "/Output Metrics/Bytes Written"));
      counters.put("output_records", count(metrics, "/Output Metrics/Records Written"));
      counters.values().removeIf(value -> value == 0);
    }
    if (metrics.isObject()) {
      counters.put("input_bytes", count(metrics, "/Input Metrics/Bytes Read"));
      counters.put("shuffle_bytes", count(metrics, "/Shuffle Write Metrics/Shuffle Bytes Written"));
      counters.put("spill_bytes", count(metrics, "/Disk Bytes Spilled"));
    }
    return counters;
  }

  private static long count(JsonNode record, String pointer) {
    return Math.max(record.at(pointer).asLong(), 0);
  }

  void endJob(JsonNode job) {
    lastJobFailed = !job.at("/Job Result/Result").asText().equals("JobSucceeded");
    showLife(job.path("Completion Time"));
  }

  void updateSql(JsonNode event) {
    showLife(event.path("time"));
    executions.update(event);
  }

  void endSql(JsonNode event) {
    Long files = executions.end(event.path("executionId").asLong());
    if (files != null) {
      outputFiles = first(outputFiles, 0L) + files;
    }
    showLife(event.path("time"));
  }

  private void showLife(JsonNode time) {
    if (time.isNumber()) {
      showLife(time.asLong());
    }
  }

  void showLife(long time) {
    out.accept(totals("counters", time));
  }

  private ObjectNode totals(String type, long time) {
    ObjectNode event = setup.event(type, time);
    return outputFiles == null ? event : event.put("output_files", outputFiles);
  }

  void end(JsonNode end) {
    if (ended) {
      return;
    }
    ended = true;
    long time = end.path("Timestamp").asLong();
    String status = lastJobFailed || end.path("ExitCode").asLong() != 0 ? "failed" : "succeeded";
    executors.keySet().forEach(id -> stopExecutor(id, time));
    if (setup.driverAddress != null) {
      out.accept(driverEvent("task_stop", time).put("status", status));
    }
    ObjectNode runEnd = totals("run_end", time).put("status", status);
    if (undercountedBytes > inputBytes) {
      runEnd.put("counters_doubtful", true);
      caveat(UNDERCOUNTED);
    }
    out.accept(runEnd);
  }
}
