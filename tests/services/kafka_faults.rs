//! Faults around a real Kafka broker, after each of which the ledger equals an undisturbed one.

use std::time::{Duration, Instant};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::harness::stream::{assert_undisturbed, messy};
use crate::harness::{Kafka, wait_until_caught_up};
use crate::support::{Daemon, wait_until};

const TIMEOUT: Duration = Duration::from_secs(60);

/// How many events this life of the daemon has read from Kafka.
fn accepted(daemon: &Daemon) -> usize {
    let labels = [("source", "kafka"), ("outcome", "accepted")];
    daemon.metric("jobtab_events_total", &labels).unwrap() as usize
}

#[track_caller]
fn wait_for_metric(daemon: &Daemon, name: &str, value: f64) {
    wait_until(&format!("{name} to be {value}"), || daemon.metric(name, &[]) == Some(value));
}

#[track_caller]
fn assert_gap_reported(daemon: &Daemon, cause: &str, words: &str) {
    assert!(daemon.process.log().contains(words), "{}", daemon.process.log());
    assert!(daemon.metric("jobtab_kafka_gaps_total", &[("cause", cause)]) >= Some(1.0));
    wait_until("the time of the gap", || {
        daemon.metric("jobtab_kafka_last_gap_timestamp_seconds", &[]) > Some(0.0)
    });
}

#[test]
fn fifty_kills_under_load_lose_nothing_and_count_nothing_twice() {
    let (kafka, topic) = (Kafka::shared(), "kills");
    kafka.create_topic(topic, 6);
    let events = messy(10, 800);
    let producer: BaseProducer = kafka.client().create().unwrap();
    let mut daemon = kafka.daemon(topic, "", &[]);
    let mut random = fastrand::Rng::with_seed(10);
    let slices = events.chunks(events.len().div_ceil(50));
    assert_eq!(slices.len(), 50);
    for slice in slices {
        wait_for_metric(&daemon, "jobtab_kafka_assigned_partitions", 6.0);
        Kafka::send_with(&producer, topic, slice);
        // Anywhere from the fetch to after the commit.
        std::thread::sleep(Duration::from_millis(random.u64(..600)));
        daemon.restart();
    }
    wait_until_caught_up(&daemon);
    assert!(accepted(&daemon) < events.len(), "no killed daemon ever committed");
    assert_undisturbed(&daemon, &events);
}

#[test]
fn a_broker_that_is_down_at_start_up_or_restarts_is_waited_for() {
    let (mut kafka, topic) = (Kafka::start(), "outage");
    kafka.create_topic(topic, 3);
    let events = messy(11, 150);
    let (before, after) = events.split_at(events.len() / 2);
    kafka.send(topic, before);
    kafka.process.kill();

    let mut daemon = kafka.daemon(topic, "", &[]);
    wait_until("the cause", || daemon.process.log().contains("Connection refused"));
    assert_eq!(daemon.metric("jobtab_kafka_connected", &[]), Some(0.0));
    assert_eq!(daemon.metric("jobtab_kafka_lag_messages", &[]), None);
    kafka.restart();
    wait_until_caught_up(&daemon);

    let (during, after) = after.split_at(after.len() / 2);
    kafka.send(topic, during);
    kafka.restart();
    kafka.send(topic, after);
    wait_until_caught_up(&daemon);
    assert_eq!(daemon.metric("jobtab_kafka_gaps_total", &[]), Some(0.0));
    assert_undisturbed(&daemon, &events);

    kafka.process.signal("STOP");
    let asked = Instant::now();
    assert!(daemon.process.terminate().success());
    assert!(asked.elapsed() < Duration::from_secs(10), "a frozen broker held up the exit");
}

#[test]
fn a_second_ledger_in_the_group_is_reported_and_what_it_took_is_read_once_it_leaves() {
    let (kafka, topic) = (Kafka::shared(), "rebalance");
    kafka.create_topic(topic, 4);
    let events = messy(12, 100);
    let (before, after) = events.split_at(events.len() / 2);
    let config = "kafka.properties.\"session.timeout.ms\" = 4000";
    let first = kafka.daemon(topic, config, &[]);
    kafka.send(topic, before);
    wait_for_metric(&first, "jobtab_kafka_assigned_partitions", 4.0);

    let second = kafka.daemon(topic, config, &[]);
    for daemon in [&first, &second] {
        wait_for_metric(daemon, "jobtab_kafka_assigned_partitions", 2.0);
        wait_for_metric(daemon, "jobtab_kafka_other_ledgers", 1.0);
        assert!(daemon.process.log().contains("another jobtab with a ledger of its own"));
    }
    kafka.send(topic, after);
    wait_until("the first to show what it lacks", || {
        first.metric("jobtab_kafka_lag_seconds", &[]) > Some(3.0)
    });

    drop(second);
    wait_until_caught_up(&first);
    assert_eq!(accepted(&first), events.len(), "a rebalance made it read something twice");
    assert_undisturbed(&first, &events);
}

#[test]
fn aborted_transactions_are_left_out_and_leave_no_lag() {
    let (kafka, topic) = (Kafka::shared(), "transactions");
    kafka.create_topic(topic, 2);
    let daemon = kafka.daemon(topic, "", &[]);
    let producer: BaseProducer = kafka.client().set("transactional.id", topic).create().unwrap();
    producer.init_transactions(TIMEOUT).unwrap();
    let (events, aborted) = (messy(13, 30), messy(14, 30));
    for (kept, dropped) in events.chunks(300).zip(aborted.chunks(100)) {
        producer.begin_transaction().unwrap();
        Kafka::send_with(&producer, topic, kept);
        producer.commit_transaction(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        Kafka::send_with(&producer, topic, dropped);
        producer.abort_transaction(TIMEOUT).unwrap();
    }
    wait_until_caught_up(&daemon);
    assert_eq!(daemon.metric("jobtab_kafka_gaps_total", &[]), Some(0.0));
    assert_undisturbed(&daemon, &events);
}

#[test]
fn a_message_that_is_not_json_is_refused_once_with_its_place() {
    let (kafka, topic) = (Kafka::shared(), "garbage");
    kafka.create_topic(topic, 1);
    let events = messy(15, 10);
    let producer: BaseProducer = kafka.client().create().unwrap();
    Kafka::send_with(&producer, topic, &events[..5]);
    producer.send(BaseRecord::<(), _>::to(topic).payload(b"\0\0\0\0\x07avro\xff")).unwrap();
    producer.send(BaseRecord::<_, ()>::to(topic).key("a tombstone")).unwrap();
    Kafka::send_with(&producer, topic, &events[5..]);

    let mut daemon = kafka.daemon(topic, "", &[]);
    wait_until_caught_up(&daemon);
    daemon.restart();
    wait_until_caught_up(&daemon);
    assert_eq!(accepted(&daemon), 0, "a restart did not continue where it stopped");
    let rejects = daemon.get_json("/api/v1/rejects");
    assert_eq!(rejects["rejects"].as_array().unwrap().len(), 1, "{rejects}");
    assert_eq!(rejects["rejects"][0]["place"], "garbage[0]@5");
    assert_undisturbed(&daemon, &events);
}

#[test]
fn messages_that_expired_unread_are_reported_and_the_rest_is_read() {
    let (kafka, topic) = (Kafka::shared(), "expired");
    kafka.create_topic(topic, 1);
    let events = messy(16, 20);
    kafka.send(topic, &events[..100]);
    let mut daemon = kafka.daemon(topic, "", &[]);
    wait_until_caught_up(&daemon);
    daemon.process.kill();
    kafka.send(topic, &events[100..]);
    kafka.delete_before(topic, 0, 130);

    daemon.restart();
    wait_until_caught_up(&daemon);
    assert_gap_reported(&daemon, "expired", "30 messages expired before they were read");
    assert_eq!(daemon.metric("jobtab_kafka_expired_messages_total", &[]), Some(30.0));
    kafka.send(topic, &events[100..130]);
    assert_undisturbed(&daemon, &events);
}

#[test]
fn messages_that_expire_under_a_running_daemon_are_reported() {
    let (kafka, topic) = (Kafka::shared(), "expiring");
    kafka.create_topic(topic, 1);
    let events = messy(17, 20);
    kafka.send(topic, &events[..100]);
    let mut daemon = kafka.daemon(topic, "", &[]);
    wait_until_caught_up(&daemon);
    freeze(&mut daemon);
    kafka.send(topic, &events[100..]);
    kafka.delete_before(topic, 0, 130);

    daemon.process.signal("CONT");
    wait_for_metric(&daemon, "jobtab_kafka_expired_messages_total", 30.0);
    kafka.send(topic, &events[100..130]);
    assert_undisturbed(&daemon, &events);
}

#[test]
fn a_topic_made_again_is_read_from_its_start_whether_shorter_or_longer() {
    let (kafka, topic) = (Kafka::shared(), "recreated");
    kafka.create_topic(topic, 2);
    let events = messy(18, 40);
    kafka.send(topic, &events[..200]);
    let mut daemon = kafka.daemon(topic, "", &[]);
    let recreate = |events| {
        kafka.delete_topic(topic);
        kafka.create_topic(topic, 2);
        kafka.send(topic, events);
    };

    wait_until_caught_up(&daemon);
    daemon.process.kill();
    recreate(&events[200..250]);
    daemon.restart();
    wait_until_caught_up(&daemon);
    assert_gap_reported(&daemon, "recreated", "the topic was deleted and made again");

    // The old offsets are valid in this one, and the daemon never sees the topic missing.
    freeze(&mut daemon);
    recreate(&events[250..]);
    daemon.process.signal("CONT");
    assert_undisturbed(&daemon, &events);
    assert_eq!(daemon.metric("jobtab_kafka_gaps_total", &[("cause", "recreated")]), Some(4.0));
}

#[test]
fn a_topic_that_is_missing_is_named_and_read_once_it_exists() {
    let (kafka, topic) = (Kafka::shared(), "not-yet");
    let daemon = kafka.daemon(topic, "", &[]);
    wait_until("the cause", || daemon.process.log().contains("topic not-yet does not exist"));
    kafka.create_topic(topic, 2);
    let events = messy(19, 10);
    kafka.send(topic, &events);
    assert_undisturbed(&daemon, &events);
}

/// Stops the daemon, and lets the fetch that it has under way come back empty.
fn freeze(daemon: &mut Daemon) {
    daemon.process.signal("STOP");
    std::thread::sleep(Duration::from_millis(600));
}
