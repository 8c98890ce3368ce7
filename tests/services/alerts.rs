//! Alerts on their way to a real Alertmanager.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::Alertmanager;
use crate::support::history::{DAY, HOUR, MINUTE, SimpleRun, regression, this_minute};
use crate::support::{Daemon, eventually, wait_until};

fn the_alert(alertmanager: &Alertmanager) -> Value {
    let mut alerts =
        eventually("an alert", || Some(alertmanager.alerts()).filter(|a| !a.is_empty()));
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    alerts.remove(0)
}

fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

#[test]
fn a_page_has_its_labels_both_runs_the_cause_and_a_link_and_then_resolves() {
    let alertmanager = Alertmanager::start();
    let config = r#"
        departments = { growth = ["ads"] }
        [alerts]
        external_url = "https://jobtab.example.org/"
        labels = [
            { namespace = "a*", set = { owner = "ads-oncall", severity = "critical" } },
            { job = "other", set = { owner = "nobody" } },
        ]"#;
    let daemon = Daemon::start(config, &["--alertmanager", &alertmanager.url]);
    let end = this_minute() - HOUR;
    daemon.post_events(&regression(end));

    let alert = the_alert(&alertmanager);
    let labels = json!({"alertname": "JobReadRatioDoubled", "namespace": "ads", "job_name": "clicks",
                        "department": "growth", "owner": "ads-oncall", "severity": "critical"});
    assert_eq!(alert["labels"], labels);
    assert_eq!(millis(&alert["startsAt"]), end);
    let id = |run| daemon.get_json(&format!("/api/v1/runs?run={run}"))["runs"][0]["id"].clone();
    let (baseline, run) = (id("day-8"), id("bad"));
    let (baseline, run) = (baseline.as_str().unwrap(), run.as_str().unwrap());
    let link = format!("https://jobtab.example.org/compare?baseline={baseline}&run={run}");
    for (name, value) in [
        ("value", "400"),
        ("baseline", "10"),
        ("run", "bad"),
        ("baseline_run", "day-8"),
        ("change", "input rose from 9.3 GiB to 372.5 GiB"),
        ("version", "v1 to v2"),
        // Seven runs at 12.00 in place of 2.00.
        ("extra_cost_per_week", "70.00 USD"),
        ("cause", "over_read"),
        ("link", &link),
    ] {
        assert_eq!(alert["annotations"][name], value, "{name}");
    }
    assert_eq!(alert["generatorURL"], link);

    daemon.post_events(&SimpleRun::new("fixed", end + 30 * MINUTE).lines());
    wait_until("the alert to resolve", || alertmanager.alerts().is_empty());
}

#[test]
fn one_that_is_down_or_never_answers_holds_up_nothing_and_gets_the_alert_later() {
    let (healthy, mut down) = (Alertmanager::start(), Alertmanager::start());
    down.process.kill();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_url = format!("http://{}", silent.local_addr().unwrap());
    let peers = [&silent_url, &down.url, &healthy.url].map(|url| ["--alertmanager", url]);
    let daemon = Daemon::start("", peers.as_flattened());
    daemon.post_events(&regression(this_minute() - HOUR));

    the_alert(&healthy);
    let undelivered =
        |url: &str| daemon.metric("jobtab_alerts_undelivered", &[("alertmanager", url)]);
    wait_until("the failure to show", || undelivered(&down.url) == Some(1.0));
    let other = SimpleRun { job: "other".into(), ..SimpleRun::new(1, this_minute() - HOUR) };
    daemon.post_events(&other.lines());

    down.restart();
    assert_eq!(the_alert(&down)["labels"]["job_name"], "clicks");
    wait_until("the failure to clear", || undelivered(&down.url) == Some(0.0));
    assert!(daemon.process.log().contains(&format!("cannot deliver alerts to {}", down.url)));
}

#[test]
fn a_restart_carries_on_the_same_alert() {
    let alertmanager = Alertmanager::start();
    let mut daemon = Daemon::start("", &["--alertmanager", &alertmanager.url]);
    daemon.post_events(&regression(this_minute() - HOUR));
    let before = the_alert(&alertmanager);

    assert!(daemon.process.terminate().success());
    assert_eq!(the_alert(&alertmanager)["startsAt"], before["startsAt"]);
    daemon.restart();
    let after = eventually("the alert to be repeated", || {
        Some(the_alert(&alertmanager)).filter(|alert| alert["endsAt"] != before["endsAt"])
    });
    for field in ["fingerprint", "startsAt", "annotations"] {
        assert_eq!(after[field], before[field], "{field}");
    }
}

#[test]
fn old_logs_page_nobody() {
    let alertmanager = Alertmanager::start();
    let daemon = Daemon::start("", &["--alertmanager", &alertmanager.url]);
    let listed = || daemon.get_json("/api/v1/alerts")["alerts"].as_array().unwrap().len();
    daemon.post_events(&regression(this_minute() - 20 * DAY));
    wait_until("the past alert to be listed", || listed() == 1);

    // An alert of today, sent after it, shows that the sender has had its turn.
    daemon.post_events(&regression(this_minute() - HOUR).replace("clicks", "views"));
    assert_eq!(the_alert(&alertmanager)["labels"]["job_name"], "views");
    let posts = || daemon.metric("jobtab_alert_deliveries_total", &[]);
    assert_eq!(eventually("the post to be counted", || posts().filter(|n| *n > 0.0)), 1.0);
}

#[test]
fn nothing_is_sent_before_kafka_has_been_read_to_its_end() {
    let alertmanager = Alertmanager::start();
    let silent_broker = TcpListener::bind("127.0.0.1:0").unwrap();
    let broker = silent_broker.local_addr().unwrap().to_string();
    let daemon =
        Daemon::start("", &["--alertmanager", &alertmanager.url, "--kafka-brokers", &broker]);
    daemon.post_events(&regression(this_minute() - HOUR));
    let firing = || daemon.get_json("/api/v1/alerts?firing=true")["alerts"][0].is_object();
    wait_until("the alert to be listed", firing);

    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(alertmanager.alerts(), [] as [Value; 0]);
    assert_eq!(daemon.metric("jobtab_caught_up", &[]), Some(0.0));
    assert_eq!(daemon.metric("jobtab_job_read_ratio_doubled", &[]), None);
}
