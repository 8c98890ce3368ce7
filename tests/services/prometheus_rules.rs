//! The metrics and the shipped rules, checked by `promtool` and by Prometheus itself.

use std::io::{Seek, Write};

use crate::harness::{Kafka, Prometheus, program, project_file, succeed};
use crate::support::history::{HOUR, SimpleRun, regression, this_minute};
use crate::support::{Daemon, eventually, free_port, wait_until};

const RULE_FILES: [&str; 2] = ["jobs.rules.yml", "jobtab.rules.yml"];

fn rule_file(name: &str) -> std::path::PathBuf {
    project_file("deploy/prometheus").join(name)
}

#[test]
fn the_rules_pass_their_own_tests() {
    let tests = ["jobs.test.yml", "jobtab.test.yml"].map(rule_file);
    succeed(program("promtool").args(["check", "rules"]).args(RULE_FILES.map(rule_file)));
    succeed(program("promtool").args(["test", "rules"]).args(tests));
}

#[test]
fn promtool_finds_no_fault_and_every_metric_in_the_rules_exists() {
    let kafka = Kafka::shared();
    kafka.create_topic("rules", 1);
    let nobody = format!("http://127.0.0.1:{}", free_port());
    let source =
        ["--kafka-brokers", &kafka.brokers, "--kafka-topic", "rules", "--kafka-group", "rules"];
    let logs = tempfile::tempdir().unwrap();
    let follow = format!("[[follow]]\npath = {:?}", logs.path());
    let daemon = Daemon::start(&follow, &[&source[..], &["--alertmanager", &nobody]].concat());
    let awkward =
        SimpleRun { job: "a\"b\\c\nd é".into(), ..SimpleRun::new(1, this_minute() - HOUR) };
    daemon.post_events(&(regression(this_minute() - HOUR) + &awkward.lines()));
    wait_until("the alert", || daemon.metric("jobtab_job_read_ratio_doubled", &[]) == Some(1.0));

    let exposition = daemon.get("/metrics");
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(exposition.as_bytes()).unwrap();
    file.rewind().unwrap();
    succeed(program("promtool").args(["check", "metrics"]).stdin(file));

    let rules = RULE_FILES.map(|name| std::fs::read_to_string(rule_file(name)).unwrap()).concat();
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    for metric in words.filter(|word| word.starts_with("jobtab_")) {
        assert!(exposition.contains(&format!("# TYPE {metric} ")), "{metric} is not exported");
    }
}

#[test]
fn prometheus_raises_the_alert_from_the_rule_file() {
    let daemon = Daemon::start("", &[]);
    daemon.post_events(&regression(this_minute() - HOUR));
    let prometheus = Prometheus::start(&format!(
        "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n\
         rule_files: {:?}\n\
         scrape_configs: [{{job_name: jobtab, static_configs: [{{targets: [{:?}]}}]}}]",
        RULE_FILES.map(rule_file),
        daemon.address,
    ));
    let firing = || prometheus.query(r#"ALERTS{alertstate="firing"}"#);
    let alerts = eventually("an alert", || Some(firing()).filter(|alerts| !alerts.is_empty()));
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    assert_eq!(alerts[0]["metric"]["alertname"], "JobReadRatioDoubled");
    assert_eq!(alerts[0]["metric"]["job_name"], "clicks");
}
