package jobtab.spark;

import static jobtab.spark.Properties.MIB;
import static jobtab.spark.Properties.first;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.util.Locale;

/** What an application's properties say about its name, its sizes and its hosts. */
final class Setup {
  static final String DRIVER = "driver";
  private static final String LOOPBACK =
      "localhost(\\..*)?|127(\\.[0-9]+){3}|\\[?(::|(0:){7})1]?";

  private enum Platform {
    CLUSTER,
    LOCAL,
    KUBERNETES,
    DATABRICKS
  }

  final Properties properties;
  final long started;
  final double taskCpus;
  /** Null unless the driver takes capacity from the cluster. */
  final String driverAddress;

  private final Platform platform;
  private final String appId;
  private final String namespace;
  private final String job;
  private final String run;

  Setup(JsonNode start, Properties properties) {
    this.properties = properties;
    String master = first(properties.get("spark.master"), "");
    if (properties.databricks("clusterId") != null) {
      platform = Platform.DATABRICKS;
    } else if (master.startsWith("k8s:")) {
      platform = Platform.KUBERNETES;
    } else {
      platform = master.startsWith("local") ? Platform.LOCAL : Platform.CLUSTER;
    }
    started = start.path("Timestamp").asLong();
    taskCpus = first(properties.number("spark.task.cpus"), 1.0);
    appId =
        first(start.path("App ID").textValue(), properties.get("spark.app.id"), "app-" + started);
    String attempt = start.path("App Attempt ID").textValue();
    run = first(annotation("run"), attempt == null ? appId : appId + "_" + attempt);
    String ofPods =
        platform == Platform.KUBERNETES ? properties.get("spark.kubernetes.namespace") : null;
    namespace = first(properties.own("namespace"), ofPods, "default");
    String named = first(properties.own("job"), annotation("job"), usualJob(), "");
    job = named.isEmpty() ? "spark" : named;

    // In cluster mode on Kubernetes, the driver's pod starts its JVM in client mode.
    boolean driverIsPaidFor =
        "cluster".equals(properties.get("spark.submit.deployMode"))
            || properties.isTrue("spark.kubernetes.submitInDriver")
            || platform == Platform.DATABRICKS;
    boolean isOneJvm = master.equals("local") || master.startsWith("local[");
    driverAddress =
        driverIsPaidFor && !isOneJvm
            ? first(properties.get("spark.driver.host"), "localhost")
            : null;
  }

  private String annotation(String key) {
    return properties.onPods("annotation", "jobtab.io/" + key);
  }

  private String usualJob() {
    String appName = properties.get("spark.app.name");
    if (platform == Platform.KUBERNETES) {
      return Naming.kubernetesJob(
          first(
              properties.onPods("label", "sparkoperator.k8s.io/scheduled-app-name"),
              properties.onPods("label", "sparkoperator.k8s.io/app-name"),
              appName));
    }
    if (platform == Platform.DATABRICKS) {
      String jobId = properties.get("tag.JobId");
      return first(
          Naming.recurring(properties.get("tag.RunName")),
          jobId == null ? null : "job-" + jobId,
          Naming.recurring(first(properties.databricks("clusterName"), appName)));
    }
    return Naming.recurring(appName);
  }

  /** Sets a name, unless it is absent or empty. */
  static ObjectNode name(ObjectNode event, String field, String name) {
    return name == null || name.isEmpty() ? event : event.put(field, Naming.clip(name));
  }

  ObjectNode event(String type, long time) {
    ObjectNode event = Reader.JSON.createObjectNode().put("type", type).put("ts", time);
    return name(name(name(event, "namespace", namespace), "job", job), "run", run);
  }

  static ObjectNode size(double cpus, long memoryBytes, double gpus) {
    ObjectNode size = Reader.JSON.createObjectNode();
    return size.put("cpus", cpus).put("memory_bytes", memoryBytes).put("gpus", gpus);
  }

  ObjectNode driverSize() {
    return size(
        first(properties.number("spark.driver.cores"), 1.0),
        memory(DRIVER, Reader.JSON.missingNode()),
        first(properties.number("spark.driver.resource.gpu.amount"), 0.0));
  }

  /** What the cluster manager is asked for, given a resource profile's executor requests. */
  long memory(String role, JsonNode requests) {
    String prefix = "spark." + role + ".";
    long heap =
        first(mebibytes(requests, "memory"), properties.size(prefix + "memory", MIB), 1024 * MIB);
    double factor =
        first(
            properties.number(prefix + "memoryOverheadFactor"),
            properties.number("spark.kubernetes.memoryOverheadFactor"),
            0.1);
    long least = first(properties.size(prefix + "minMemoryOverhead", MIB), 384 * MIB);
    long overhead =
        first(
            mebibytes(requests, "memoryOverhead"),
            properties.size(prefix + "memoryOverhead", MIB),
            properties.size("spark.yarn." + role + ".memoryOverhead", MIB),
            Math.max((long) (heap / MIB * factor) * MIB, least));
    boolean hasOffHeap = !role.equals(DRIVER) && properties.isTrue("spark.memory.offHeap.enabled");
    Long offHeap = hasOffHeap ? properties.size("spark.memory.offHeap.size", 1) : null;
    Long python = properties.size(prefix + "pyspark.memory", MIB);
    return heap
        + overhead
        + first(mebibytes(requests, "offHeap"), offHeap, 0L)
        + first(mebibytes(requests, "pyspark.memory"), python, 0L);
  }

  private static Long mebibytes(JsonNode requests, String key) {
    return requests.has(key) ? requests.path(key).path("Amount").asLong() * MIB : null;
  }

  String host(String executor, String address) {
    if (platform == Platform.KUBERNETES) {
      return Naming.clip(appId + "/" + executor);
    }
    String prefix = isPrivate(address) ? run : properties.own("cluster");
    return Naming.clip(prefix == null ? address : prefix + "/" + address);
  }

  private boolean isPrivate(String address) {
    return platform != Platform.CLUSTER || address.isEmpty() || address.matches(LOOPBACK);
  }

  /** The description of the run's nth host, from 0. Null for a real machine that is unknown. */
  ObjectNode describe(String executor, String address, ObjectNode size, int nth) {
    ObjectNode host = machine();
    if (platform == Platform.DATABRICKS) {
      if (executor.equals(DRIVER)) {
        name(host, "instance_type", properties.databricks("driverNodeType"));
      }
      if (nth < first(properties.number(Properties.DATABRICKS + "clusterFirstOnDemand"), 0.0)) {
        host.put("capacity", "on_demand");
      }
      // The process holds its whole node, so the node is as large as the process.
      if (size != null) {
        host.setAll(size);
      }
    } else if (host.isEmpty() && !isPrivate(address)) {
      return null;
    } else if (isPrivate(address)
        && (!host.has("hourly_rate") || host.has("cpus") || host.has("instance_type"))) {
      host.put("pro_rata", true);
    }
    host.put("type", "host_info").put("ts", started);
    return host.put("host", host(executor, address));
  }

  private ObjectNode machine() {
    ObjectNode host = Reader.JSON.createObjectNode();
    name(host, "instance_type", fact("instance_type", "clusterNodeType"));
    name(host, "region", first(fact("region", "dataPlaneRegion"), properties.databricks("region")));
    String capacity = fact("capacity", "clusterAvailability");
    if (capacity != null) {
      boolean isSpot = capacity.toLowerCase(Locale.ROOT).matches("(spot|preemptible).*");
      host.put("capacity", isSpot ? "spot" : "on_demand");
    }
    for (String field : new String[] {"hourly_rate", "cpus", "gpus"}) {
      Double number = properties.number("spark.jobtab.host." + field);
      if (number != null) {
        host.put(field, number);
      }
    }
    Long memory = properties.size("spark.jobtab.host.memory", MIB);
    return memory == null ? host : host.put("memory_bytes", memory);
  }

  private String fact(String own, String databricks) {
    return first(properties.own("host." + own), properties.databricks(databricks));
  }
}
