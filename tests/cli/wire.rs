//! Small events, and HTTP as a client of any manners might speak it.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::support::{Daemon, http};

pub const HEARTBEAT: &str = r#"{"type":"heartbeat","ts":"2026-03-02T10:00:00Z"}"#;

/// A run that ended ten minutes ago, after one minute alone on a host at 6 an hour: it cost 0.1.
pub fn run_of(namespace: &str, job: &str) -> String {
    let start = (jiff::Timestamp::now().as_second() / 60 - 11) * 60;
    let event = |kind: &str, ts: i64| {
        json!({"type": kind, "ts": ts, "namespace": namespace, "job": job, "run": "1", "task": "t",
            "host": format!("host of {job}"), "hourly_rate": 6, "status": "succeeded",
            "input_bytes": 5_000_000, "output_bytes": 1000})
    };
    [("host_info", 0), ("task_start", 0), ("task_stop", 60), ("run_end", 60)]
        .map(|(kind, after)| format!("{}\n", event(kind, start + after)))
        .concat()
}

pub fn post(daemon: &Daemon, body: impl Into<Vec<u8>>) -> RequestBuilder {
    http().post(daemon.url("/api/v1/events")).body(body.into())
}

/// The status, and the JSON that every answer of the API has.
#[track_caller]
pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}

#[track_caller]
pub fn assert_error(request: RequestBuilder, status: u16, words: &str) {
    let (actual, body) = answer(request);
    let has_words = body["error"].as_str().is_some_and(|error| error.contains(words));
    assert!(actual == status && has_words, "{actual} {body}");
}

/// Connects and sends `bytes`, which need not be a whole request.
pub fn open(daemon: &Daemon, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(&daemon.address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(bytes).unwrap();
    stream
}

pub fn post_head(length: usize) -> String {
    format!("POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

/// All that the daemon says until it closes the connection.
pub fn hear(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

/// The exit status, standard output and standard error.
pub fn finish(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    (output.status.code().unwrap(), text(&output.stdout), text(&output.stderr))
}
