//! Starting and stopping the daemon, posting events, and getting refused ones back.

use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Daemon, http, jobtab};
use crate::wire::{HEARTBEAT, answer, assert_error, finish, open, post, post_head, run_of};

#[test]
fn good_events_are_accepted_around_a_bad_one() {
    let daemon = Daemon::start("", &[]);
    let no_offset = r#"{"type":"heartbeat","ts":"2026-03-02 10:00"}"#;
    let reason = r#"ts "2026-03-02 10:00" has no offset; add Z or +01:00"#;
    assert_eq!(
        answer(post(&daemon, format!("{HEARTBEAT}\n{no_offset}\n{HEARTBEAT}"))),
        (200, json!({"accepted": 2, "rejected": 1, "errors": [{"line": 2, "reason": reason}]}))
    );
    let (status, body) = answer(post(&daemon, no_offset));
    assert_eq!((status, &body["accepted"], &body["rejected"]), (400, &json!(0), &json!(1)));
    assert_eq!(
        answer(post(&daemon, "")),
        (200, json!({"accepted": 0, "rejected": 0, "errors": []}))
    );
}

#[test]
fn a_compressed_body_is_read_whether_or_not_it_says_so() {
    let daemon = Daemon::start("", &[]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(HEARTBEAT.as_bytes()).unwrap();
    let zstd = zstd::encode_all(HEARTBEAT.as_bytes(), 3).unwrap();
    for (encoding, body) in [("gzip", gzip.finish().unwrap()), ("zstd", zstd)] {
        let declared = post(&daemon, body.clone()).header("content-encoding", encoding);
        assert_eq!(answer(declared).1["accepted"], 1);
        assert_eq!(answer(post(&daemon, body.repeat(2))).1["accepted"], 2);
        assert_error(post(&daemon, &body[..body.len() - 9]), 400, "cannot decompress");
    }
    assert_error(post(&daemon, HEARTBEAT).header("content-encoding", "br"), 415, "gzip, zstd");
}

#[test]
fn every_error_is_json_that_says_what_to_do() {
    let daemon = Daemon::start("", &[]);
    let get = |path| http().get(daemon.url(path));
    assert_error(get("/api/v1/nothing"), 404, "try /api/v1/runs");
    assert_error(get("/api/v1/events"), 405, "does not take GET");
    assert_error(http().post(daemon.url("/healthz")), 405, "does not take POST");
    assert_error(get("/api/v1/rejects?limit=1001"), 400, "limit must be from 1 to 1000");
    assert_error(get("/api/v1/rejects?limit=1&limit=2"), 400, "limit");
    assert_error(get("/api/v1/rejects?cursor=x"), 400, "cursor");
    assert_eq!(answer(get("/readyz")), (200, json!({"status": "ready"})));
}

#[test]
fn an_unknown_field_is_warned_about_once_and_only_so_many_are() {
    let daemon = Daemon::start("", &[]);
    let with = |name: String| format!("{{\"{name}\":1,{}\n", &HEARTBEAT[1..]);
    daemon.post_events(&with("input_byte".to_owned()).repeat(3));
    daemon.post_events(&(0..500).map(|n| with(format!("extra{n}"))).collect::<String>());
    let log = daemon.process.log();
    assert_eq!(log.matches("\"input_byte\"").count(), 1, "{log}");
    assert_eq!(log.matches("the unknown field").count(), 100);
}

#[test]
fn refused_events_survive_a_kill_and_are_exported_byte_for_byte() {
    let mut daemon = Daemon::start("", &[]);
    let bad = b"{\"type\":\"heartbeat\"}\n{\"job\":\"caf\xe9\"}\n";
    answer(post(&daemon, [HEARTBEAT.as_bytes(), b"\n", bad].concat()));
    daemon.restart();
    let rejects = || {
        let mut command = jobtab();
        command.args(["rejects", "--url", &daemon.url("")]);
        command
    };
    let (status, table, _) = finish(&mut rejects());
    assert!(
        status == 0 && table.contains("http:2  heartbeat has no ts; add that field"),
        "{table}"
    );
    assert_eq!(rejects().arg("--export").output().unwrap().stdout, bad);

    let newest = daemon.get_json("/api/v1/rejects?limit=1");
    let next = format!("/api/v1/rejects?limit=1&cursor={}", newest["next"].as_str().unwrap());
    let oldest = daemon.get_json(&next);
    assert_eq!(
        (&newest["rejects"][0]["line"], &oldest["rejects"][0]["line"]),
        (&json!(3), &json!(2))
    );
    assert!(oldest["next"].is_null());
}

#[test]
fn hostile_text_can_neither_forge_a_log_line_nor_steer_a_terminal() {
    let daemon = Daemon::start("", &[]);
    let hostile = "\u{1b}[2J\u{9b}\u{202e}\nFORGED";
    let events = [json!({"type": hostile, "ts": 1}), json!({"type": "heartbeat", hostile: 1})];
    answer(post(&daemon, json!(events).to_string()));
    let (_, table, _) = finish(jobtab().args(["rejects", "--url", &daemon.url("")]));
    for text in [table, daemon.process.log()] {
        assert!(text.contains("FORGED") && !text.contains("\nFORGED"), "{text}");
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}

#[test]
fn sigterm_ends_it_in_time_despite_stalled_clients_and_keeps_what_was_accepted() {
    let mut daemon = Daemon::start("", &[]);
    let _stalled = [open(&daemon, b""), open(&daemon, post_head(100).as_bytes())];
    daemon.post_events(&run_of("ads", "etl"));
    let signalled = Instant::now();
    assert!(daemon.process.terminate().success());
    assert!(signalled.elapsed() < Duration::from_secs(10));
    daemon.restart();
    assert_eq!(daemon.get_json("/api/v1/runs")["runs"][0]["cost"], 0.1);
}

#[test]
fn a_taken_port_is_named_with_the_flag_that_moves_it() {
    let (daemon, folder) = (Daemon::start("", &[]), tempfile::tempdir().unwrap());
    let mut second = jobtab();
    second.args(["serve", "--listen", &daemon.address]).current_dir(&folder);
    let (status, _, log) = finish(&mut second);
    assert!(status == 1 && log.contains(&daemon.address) && log.contains("--listen"), "{log}");
}

#[test]
fn a_flag_overrides_a_variable_which_overrides_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let text = "server.listen = '127.0.0.1:1'\nkafka = { brokers = 'file:1', topic = 'file', group = 'file' }";
    std::fs::write(folder.path().join("jobtab.toml"), text).unwrap();
    let mut check = jobtab();
    check.current_dir(&folder).args(["check-config", "jobtab.toml", "--kafka-topic", "flag"]);
    check.envs([("JOBTAB_KAFKA_TOPIC", "variable"), ("JOBTAB_KAFKA_GROUP", "variable")]);
    let (status, shown, _) = finish(check.env("JOBTAB_LISTEN", "127.0.0.1:2"));
    assert!(status == 0 && shown.contains("topic flag on file:1, as group variable"), "{shown}");
    assert!(shown.contains("http://127.0.0.1:2"), "{shown}");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "checking makes no data folder");
}

#[test]
fn a_wrong_call_exits_with_2_and_a_failure_with_1() {
    for (call, expected, words) in [
        ("serve --listen 9877", 2, "127.0.0.1:9877"),
        ("rejects --url ftp://x", 2, "--url is not an address"),
        ("check-config no-such.toml", 1, "cannot read the configuration no-such.toml"),
    ] {
        let (status, shown, log) = finish(jobtab().args(call.split(' ')));
        assert!(status == expected && shown.is_empty() && log.contains(words), "{call}: {log}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = finish(jobtab().args(["completions", "bash"]).stdout(Stdio::from(writer)));
    assert_eq!(closed, (0, String::new(), String::new()));
    assert!(finish(jobtab().args(["completions", "bash"])).1.contains("check-config"));
}
