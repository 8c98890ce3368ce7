//! The Prometheus and Alertmanager examples, and the Grafana dashboard's queries.

use std::collections::BTreeMap;

use serde_json::Value;
use tempfile::TempDir;

use super::{read, start_demo};
use crate::harness::{Alertmanager, Kafka, Prometheus, program, project_file, succeed};
use crate::support::{eventually, wait_until};

const TOKEN: &str = "the-token-of-prometheus";

#[test]
fn amtool_routes_by_department_with_the_example_receivers_filled_in() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("alertmanager.yml");
    let example = read("deploy/prometheus/alertmanager.yml");
    std::fs::write(&file, example.replace("\n    #", "\n    ")).unwrap();
    succeed(program("amtool").arg("check-config").arg(&file));
    for (labels, receiver) in [
        ("alertname=JobReadRatioDoubled department=growth", "growth"),
        ("alertname=JobCostDoubled department=science", "science"),
        ("alertname=JobCostDoubled department=unlisted", "platform"),
        ("alertname=JobCostDoubled", "platform"),
        ("alertname=JobtabNotReady department=growth", "platform"),
    ] {
        let mut amtool = program("amtool");
        amtool.args(["config", "routes", "test", "--config.file"]).arg(&file);
        assert_eq!(succeed(amtool.args(labels.split(' '))).trim(), receiver, "{labels}");
    }
}

/// The example with the job rules on, and two more scrape jobs: `once` has each of `targets`, and
/// `twice` has each as two instances.
fn prometheus_config(folder: &TempDir, targets: [&str; 2], alertmanager: &Alertmanager) -> String {
    let token = folder.path().join("token");
    std::fs::write(&token, TOKEN).unwrap();
    let job = |name: &str, copies: u8| {
        let copies =
            (0..copies).map(|n| format!("{{targets: {targets:?}, labels: {{copy: c{n}}}}}"));
        let copies = copies.collect::<Vec<_>>().join(", ");
        let token = format!("authorization: {{credentials: {TOKEN}}}");
        format!("  - {{job_name: {name}, {token}, static_configs: [{copies}]}}\n")
    };
    let rules = project_file("deploy/prometheus");
    read("deploy/prometheus/prometheus.yml")
        .replace("30s", "1s")
        .replace("/run/secrets/jobtab-read-token", token.to_str().unwrap())
        .replace("jobtab:9877", targets[0])
        .replace("alertmanager:9093", alertmanager.url.trim_start_matches("http://"))
        .replace("  - jobtab.rules", &format!("  - {}/jobtab.rules", rules.display()))
        .replace("  #- jobs.rules", &format!("  - {}/jobs.rules", rules.display()))
        .replace(
            "scrape_configs:\n",
            &format!("scrape_configs:\n{}{}", job("once", 1), job("twice", 2)),
        )
}

/// As Grafana would send it, with the variables' first values.
fn interpolate(query: &str, scrape_job: &str) -> String {
    let values = [
        ("$job_name", ".*"),
        ("$job", scrape_job),
        ("$namespace", ".*"),
        ("$window", "week"),
        ("$__rate_interval", "1m"),
    ];
    values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value))
}

fn values(prometheus: &Prometheus, query: &str) -> BTreeMap<String, f64> {
    let entry = |series: Value| {
        (series["metric"].to_string(), series["value"][1].as_str().unwrap().parse().unwrap())
    };
    prometheus.query(query).into_iter().map(entry).collect()
}

#[test]
fn every_panel_finds_data_that_a_second_instance_does_not_double_and_alerts_reach_their_team() {
    let routing = read("deploy/prometheus/alertmanager.yml");
    let [direct, through_rules] = [(); 2].map(|()| Alertmanager::with_config(&routing));
    let (_demo, demo) =
        start_demo(&["--alertmanager", &direct.url], &[("JOBTAB_READ_TOKEN", TOKEN)]);
    // The demo has no Kafka, so an empty daemon beside it gives that panel's series.
    Kafka::shared().create_topic("dashboard", 2);
    let consumer = Kafka::shared().daemon("dashboard", "", &[]);
    let folder = TempDir::new().unwrap();
    let config = prometheus_config(&folder, [&demo, &consumer.address], &through_rules);
    std::fs::write(folder.path().join("prometheus.yml"), &config).unwrap();
    succeed(
        program("promtool").args(["check", "config"]).arg(folder.path().join("prometheus.yml")),
    );
    let prometheus = Prometheus::start(&config);

    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/jobtab.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    for panel in panels.iter().filter(|panel| panel["type"] != "row") {
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            let counts_instances = query.contains("jobtab_ready");
            // These depend on the moment of each scrape.
            let is_timing = query.contains("rate(") || query.contains("timestamp(");
            // The stream is live, so the two agree only once both have seen its latest change.
            wait_until(&format!("data, counted once, for {query}"), || {
                let [once, twice] =
                    ["once", "twice"].map(|job| values(&prometheus, &interpolate(query, job)));
                let factor = if counts_instances { 2.0 } else { 1.0 };
                let agree =
                    |(one, two): (&f64, &f64)| (one * factor - two).abs() <= one.abs() / 100.0;
                !once.is_empty()
                    && once.values().all(|value| value.is_finite())
                    && once.keys().eq(twice.keys())
                    && (is_timing || once.values().zip(twice.values()).all(agree))
            });
        }
    }
    for variable in dashboard["templating"]["list"].as_array().unwrap() {
        let Some(call) = variable["query"].as_str().unwrap().strip_prefix("label_values(") else {
            continue;
        };
        let (series, label) = call.trim_end_matches(')').rsplit_once(", ").unwrap();
        let found = eventually(call, || prometheus.query(&interpolate(series, "jobtab")).pop());
        assert!(found["metric"][label].is_string(), "{call}");
    }

    for alertmanager in [direct, through_rules] {
        let is_the_demos = |alert: &Value| alert["labels"]["alertname"] == "JobReadRatioDoubled";
        let alert =
            eventually("the alert", || alertmanager.alerts().into_iter().find(is_the_demos));
        assert_eq!(alert["labels"]["namespace"], "ads");
        assert_eq!(alert["receivers"][0]["name"], "growth");
    }
}
