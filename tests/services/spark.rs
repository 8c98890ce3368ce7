//! The live listener in real Spark, and against the log reader.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, TopicPartitionList};
use serde_json::{Value, json};

use crate::harness::{Kafka, cache, program, project_file, python, succeed};
use crate::support::{Daemon, Process, eventually, free_port, jobtab, wait_until};

/// Maven's output folder, freshly built.
static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut maven = program("mvn");
    maven.env("MAVEN_OPTS", "-Xmx512m -XX:TieredStopAtLevel=1");
    let project = project_file("deploy/spark-listener");
    succeed(maven.current_dir(&project).args(["--batch-mode", "--quiet", "package"]));
    project.join("target")
});

fn report(paths: &[&Path]) -> Value {
    serde_json::from_str(&succeed(jobtab().args(["report", "--json"]).args(paths))).unwrap()
}

fn finished_run(daemon: &Daemon, job: &str) -> Value {
    eventually("the run to end", || {
        let listed = daemon.get_json(&format!("/api/v1/runs?job={job}"));
        assert!(listed["runs"].as_array().unwrap().len() <= 1, "{listed}");
        let run = Some(&listed["runs"][0]).filter(|run| run["status"] == "succeeded")?;
        Some(daemon.get_json(&format!("/api/v1/runs/{}", run["id"].as_str().unwrap())))
    })
}

fn applications(folder: &Path, properties: &[Value]) -> Process {
    let jars = std::fs::read_dir(cache().join("kafka")).unwrap().map(|jar| jar.unwrap().path());
    let mut clients = jars.filter(|jar| jar.to_string_lossy().contains("/kafka-clients-"));
    let class_path = [BUILT.join("jobtab-spark-listener.jar"), clients.next().unwrap()];
    let mut command = python();
    command.current_dir(folder).env("SPARK_LOCAL_IP", "127.0.0.1");
    command.arg(project_file("tests/services/spark_applications.py")).arg(folder);
    command.arg(std::env::join_paths(class_path).unwrap());
    command.args(properties.iter().map(Value::to_string));
    Process::start(command)
}

/// One JVM runs all four applications, because starting it takes most of the time.
#[test]
fn a_live_application_costs_what_its_log_does_and_outlives_any_outage() {
    let (kafka, folder) = (Kafka::shared(), tempfile::tempdir().unwrap());
    kafka.create_topic("spark-live", 3);
    let daemon = kafka.daemon("spark-live", "", &[]);
    let nobody = format!("127.0.0.1:{}", free_port());
    let through = |name: &str, url: Option<&str>, brokers: Option<&str>| {
        let mut properties = json!({
            "spark.app.name": name, "spark.jobtab.namespace": "${spark.team}", "spark.team": "ads",
            "spark.jobtab.host.hourly_rate": "3600", "spark.jobtab.host.cpus": "2",
            "spark.jobtab.topic": "spark-live", "spark.jobtab.flush_timeout": "10s",
        });
        match (url, brokers) {
            (Some(url), _) => properties["spark.jobtab.url"] = json!(url),
            (_, brokers) => properties["spark.jobtab.kafka.bootstrap.servers"] = json!(brokers),
        }
        if name.starts_with("no-") {
            properties["spark.jobtab.flush_timeout"] = json!("1s");
            properties["spark.jobtab.queue_size"] = json!("2");
        }
        properties
    };
    let mut spark = applications(
        folder.path(),
        &[
            through("by-kafka", None, Some(&kafka.brokers)),
            through("by-http", Some(&daemon.url("")), None),
            through("no-daemon", Some(&nobody), None),
            through("no-broker", None, Some(&nobody)),
        ],
    );

    let labels = [("namespace", "ads"), ("job_name", "by-kafka"), ("window", "day")];
    let cost = || daemon.metric("jobtab_job_cost", &labels).unwrap_or(0.0);
    spark.wait_until("a first cost", || cost() > 0.0);
    let first = cost();
    spark.wait_until("the cost to rise", || cost() > first);
    assert!(!spark.log().contains("by-kafka found"));
    std::fs::write(folder.path().join("go"), "").unwrap();
    assert!(spark.wait().success(), "{}", spark.log());

    let log = spark.log();
    assert_eq!(log.matches("found 7 groups").count(), 4, "{log}");
    assert_eq!(log.matches("jobtab dropped ").count(), 2, "{log}");
    assert_eq!(log.matches("queue is full").count(), 2, "{log}");
    let posted = [("source", "http"), ("outcome", "accepted")];
    wait_until("posted events", || daemon.metric("jobtab_events_total", &posted) > Some(0.0));
    for job in ["by-kafka", "by-http"] {
        let logs = folder.path().join(job);
        let from_log = report(&[&logs])["runs"][0].clone();
        assert_eq!(from_log["output_files"], 3);
        wait_until("the live run to equal its log", || finished_run(&daemon, job) == from_log);
        succeed(jobtab().args(["import", "--url", &daemon.url("")]).arg(&logs));
        assert_eq!(finished_run(&daemon, job), from_log);
    }
    assert_keyed_by_host(kafka, "spark-live");
}

/// Every message has its proper key, and each key has one partition.
fn assert_keyed_by_host(kafka: &Kafka, topic: &str) {
    let mut client = kafka.client();
    client.set("group.id", format!("{topic}-keys")).set("auto.offset.reset", "earliest");
    let consumer: BaseConsumer = client.create().unwrap();
    let patience = std::time::Duration::from_secs(30);
    let ends =
        (0..3).map(|partition| consumer.fetch_watermarks(topic, partition, patience).unwrap().1);
    let count: i64 = ends.sum();
    assert!(count > 20, "{count}");
    let mut all = TopicPartitionList::new();
    all.add_partition_range(topic, 0, 2);
    consumer.assign(&all).unwrap();
    let mut partitions = std::collections::HashMap::new();
    for _ in 0..count {
        let message = eventually("a message", || consumer.poll(patience / 100)).unwrap();
        let event: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
        let key = event["host"].as_str().or(event["run"].as_str()).unwrap().to_owned();
        assert_eq!(message.key(), Some(key.as_bytes()));
        assert_eq!(*partitions.entry(key).or_insert(message.partition()), message.partition());
    }
}

#[test]
fn a_log_imported_through_kafka_is_keyed_and_costs_the_same() {
    let (kafka, log) = (Kafka::shared(), project_file("tests/fixtures/spark/yarn-cluster.jsonl"));
    kafka.create_topic("spark-import", 3);
    let to_kafka = ["import", "--kafka-brokers", &kafka.brokers, "--kafka-topic", "spark-import"];
    succeed(jobtab().args(to_kafka).arg(&log));
    assert_keyed_by_host(kafka, "spark-import");
    let (daemon, from_log) = (kafka.daemon("spark-import", "", &[]), report(&[&log]));
    wait_until("the run to equal its log", || {
        finished_run(&daemon, "Clicks") == from_log["runs"][0]
    });
}

/// Covers the cluster managers that a test cannot start.
#[test]
fn the_listener_and_the_log_reader_agree_on_every_fixture() {
    let folder = tempfile::tempdir().unwrap();
    let fixture =
        |name: &str| std::fs::read(project_file("tests/fixtures/spark").join(name)).unwrap();
    let mut logs =
        ["yarn-cluster.jsonl", "kubernetes.jsonl", "databricks.jsonl"].map(fixture).to_vec();
    let real = ["stage-retry.zstd", "undercounted.zstd", "long-line.zstd"].map(fixture);
    logs.extend(real.iter().map(|log| zstd::decode_all(log.as_slice()).unwrap()));
    for (id, line) in String::from_utf8(fixture("job-names.tsv")).unwrap().lines().enumerate() {
        let start = json!({"Event": "SparkListenerApplicationStart", "App ID": format!("app-{id}"),
            "App Name": line.split('\t').next(), "Timestamp": 1_772_445_600_000_u64});
        logs.push(start.to_string().into_bytes());
    }
    let paths: Vec<PathBuf> = (0..logs.len()).map(|n| folder.path().join(n.to_string())).collect();
    paths.iter().zip(&logs).for_each(|(path, log)| std::fs::write(path, log).unwrap());

    let spark_home =
        "import importlib.util as u; print(u.find_spec('pyspark').submodule_search_locations[0])";
    let jars = Path::new(succeed(python().args(["-c", spark_home])).trim()).join("jars/*");
    let class_path = [BUILT.join("classes"), BUILT.join("test-classes"), jars];
    let mut java = Command::new("java");
    java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp"])
        .arg(std::env::join_paths(class_path).unwrap());
    let live = folder.path().join("live.jsonl");
    std::fs::write(&live, succeed(java.arg("jobtab.spark.Replay").args(&paths))).unwrap();

    let digest = |name: &str, paths: &[PathBuf]| {
        let ledger = folder.path().join(name);
        succeed(jobtab().args(["import", "--data-dir"]).arg(&ledger).args(paths));
        succeed(jobtab().args(["digest", "--data-dir"]).arg(&ledger))
    };
    let from_logs = digest("logs", &paths);
    assert_eq!(digest("live", std::slice::from_ref(&live)), from_logs);
    assert_eq!(digest("logs", &[live]), from_logs);
}
