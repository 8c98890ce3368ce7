//! Several instances in one Kafka group on one PostgreSQL ledger, while everything goes wrong.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::Value;

use crate::harness::stream::{assert_undisturbed, json_lines, messy, two_weeks_and_a_bad_run};
use crate::harness::{Alertmanager, Kafka, Postgres, wait_until_caught_up};
use crate::support::{Daemon, eventually, http, try_get, wait_until};

const TOPIC: &str = "cluster";
const WRITERS: &str = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE mode = 'ExclusiveLock' AND relation = 'jobtab_format'::regclass AND granted";

#[track_caller]
fn wait_until_shared(instances: &[Daemon], partitions: usize) {
    wait_until(&format!("{} instances to share {partitions} partitions", instances.len()), || {
        let assigned = |one: &Daemon| one.metric("jobtab_kafka_assigned_partitions", &[]);
        let counts: Vec<usize> =
            instances.iter().filter_map(assigned).map(|n| n as usize).collect();
        counts.iter().sum::<usize>() == partitions
            && counts.iter().filter(|count| **count > 0).count() == instances.len()
    });
}

fn is_ready(instance: &Daemon) -> bool {
    try_get(&instance.url("/readyz")).is_some()
}

/// Posts until the events are accepted, as a producer would.
fn post(url: &str, events: &[Value]) {
    let request = || http().post(url).header("content-type", "application/x-ndjson");
    wait_until("the post to be accepted", || {
        request().body(json_lines(events)).send().is_ok_and(|answer| answer.status() == 200)
    });
}

#[test]
fn three_instances_in_chaos_keep_the_ledger_of_one_in_peace() {
    let (kafka, mut postgres) = (Kafka::shared(), Postgres::start());
    let alertmanager = Alertmanager::start();
    kafka.create_topic(TOPIC, 12);
    let mut events = messy(20, 400);
    let mut random = fastrand::Rng::with_seed(20);
    for event in two_weeks_and_a_bad_run() {
        events.insert(random.usize(..events.len()), event);
    }
    let mut slices = events.chunks(events.len().div_ceil(16));
    let mut next = || slices.next().unwrap();
    let producer: BaseProducer = kafka.client().create().unwrap();
    let send = |events: &[Value]| Kafka::send_with(&producer, TOPIC, events);
    // Both time-outs are shortened, so that a freeze need not last long.
    postgres.sql("ALTER ROLE jobtab SET idle_in_transaction_session_timeout = '5s'");
    let (config, url) =
        ("kafka.properties.\"session.timeout.ms\" = 3000", postgres.url("postgres"));
    let start = |name: &str| {
        let url = format!("{url}?application_name={name}");
        kafka.daemon(TOPIC, config, &["--database-url", &url, "--alertmanager", &alertmanager.url])
    };

    send(next());
    let mut instances: Vec<Daemon> = ["a", "b", "c"].map(start).into();
    wait_until_shared(&instances, 12);

    for victim in &mut instances {
        send(next());
        std::thread::sleep(Duration::from_millis(random.u64(..300)));
        victim.restart();
    }
    wait_until_shared(&instances, 12);

    // Frozen with events in hand, and woken after the others have taken over and gone further.
    send(next());
    instances[0].process.signal("STOP");
    send(next());
    wait_until_shared(&instances[1..], 12);
    wait_until_caught_up(&instances[1]);
    instances[0].process.signal("CONT");
    wait_until_shared(&instances, 12);

    // Frozen in the middle of a commit, with the write lock held.
    let (target, posted) = (instances[0].url("/api/v1/events"), next());
    let holds_the_lock = format!("{WRITERS} AND application_name = 'a'");
    let frozen = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            post(&target, posted);
            while !frozen.load(Relaxed) {
                post(&target, posted);
            }
        });
        wait_until("a freeze to catch a commit", || {
            instances[0].process.signal("STOP");
            let caught = postgres.sql(&holds_the_lock) == "1";
            if !caught {
                instances[0].process.signal("CONT");
            }
            caught
        });
        frozen.store(true, Relaxed);
        send(next());
        wait_until_caught_up(&instances[1]);
        instances[0].process.signal("CONT");
    });

    // Under the wrong keys, every instance gets events for every host.
    for event in next() {
        let (key, payload) = (random.u32(..).to_be_bytes(), event.to_string());
        producer.send(BaseRecord::to(TOPIC).key(&key).payload(&payload)).unwrap();
    }
    producer.flush(Duration::from_secs(60)).unwrap();
    instances.push(start("d"));
    for (instance, part) in instances.iter().cycle().zip(next().chunks(100)) {
        post(&instance.url("/api/v1/events"), part);
    }
    wait_until_shared(&instances, 12);

    send(next());
    postgres.crash();
    send(next());
    wait_until("no instance to be ready", || !instances.iter().any(is_ready));
    postgres.start_again();
    wait_until("all instances to be ready", || instances.iter().all(is_ready));

    kafka.grow_topic(TOPIC, 16);
    kafka.send(TOPIC, next());
    wait_until_shared(&instances, 16);

    send(next());
    assert!(instances.remove(1).process.terminate().success());
    kafka.send(TOPIC, next());
    drop(instances.remove(0));
    kafka.send(TOPIC, next());
    assert_eq!(slices.len(), 0);

    for instance in &instances {
        wait_until_caught_up(instance);
        assert_undisturbed(instance, &events);
        assert_eq!(instance.metric("jobtab_kafka_gaps_total", &[]), Some(0.0));
        assert_eq!(instance.metric("jobtab_kafka_other_ledgers", &[]), Some(0.0));
    }
    assert_eq!(the_one_alert(&alertmanager)["labels"]["alertname"], "JobReadRatioDoubled");
}

#[track_caller]
fn the_one_alert(alertmanager: &Alertmanager) -> Value {
    let mut alerts =
        eventually("an alert", || Some(alertmanager.alerts()).filter(|a| !a.is_empty()));
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    alerts.remove(0)
}

#[test]
fn alerts_wait_for_the_whole_group_and_then_every_instance_sends_the_same() {
    let (kafka, topic, postgres) = (Kafka::shared(), "group-alerts", Postgres::start());
    kafka.create_topic(topic, 2);
    let (config, url) =
        ("kafka.properties.\"session.timeout.ms\" = 200000", postgres.url("postgres"));
    let alertmanagers = [(); 2].map(|()| Alertmanager::start());
    let mut instances = alertmanagers.each_ref().map(|alertmanager| {
        kafka.daemon(topic, config, &["--database-url", &url, "--alertmanager", &alertmanager.url])
    });
    wait_until_shared(&instances, 2);
    wait_until_caught_up(&instances[0]);

    // The first reads all of its own partition, but the second's is left unread.
    instances[1].process.signal("STOP");
    kafka.send(topic, &messy(21, 5));
    let is_behind = || instances[0].metric("jobtab_kafka_lag_seconds", &[]) > Some(4.0);
    wait_until("the first to see the second's lag", is_behind);
    post(&instances[0].url("/api/v1/events"), &two_weeks_and_a_bad_run());
    wait_until("the step to be found", || instances[0].get("/api/v1/alerts").contains("nightly"));
    // Longer than a backfill holds alerts back.
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!(alertmanagers[0].alerts(), [] as [Value; 0]);

    instances[1].process.signal("CONT");
    let [first, second] = alertmanagers.each_ref().map(the_one_alert);
    assert_eq!((&first["labels"], &first["startsAt"]), (&second["labels"], &second["startsAt"]));
}
