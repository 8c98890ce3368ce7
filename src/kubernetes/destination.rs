//! Where the watcher's events go.

use anyhow::Context;
use reqwest::{Method, StatusCode, header};
use serde::Deserialize;

use crate::cli::client::Client;
use crate::event;
use crate::kafka::{self, Producer};
use crate::units::Time;

pub enum Destination {
    Daemon(Client),
    Kafka { settings: Box<kafka::Settings>, producer: Option<Producer> },
}

#[derive(Deserialize)]
struct Answer {
    rejected: u64,
    errors: Vec<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    reason: String,
}

impl Destination {
    /// After an error the same lines are sent again. A refusal is final, so it is only logged.
    pub(super) fn send(&mut self, lines: Vec<u8>) -> anyhow::Result<()> {
        match self {
            Destination::Daemon(client) => {
                let request = client.request(Method::POST, "/api/v1/events");
                let request = request.header(header::CONTENT_TYPE, "application/x-ndjson");
                let response = request.body(lines).send().map_err(|error| {
                    let cause = anyhow::Error::new(error).root_cause().to_string();
                    anyhow::anyhow!("the daemon does not answer: {cause}")
                })?;
                let (status, body) = (response.status(), response.text()?);
                let answer: Answer = Some(&body)
                    .filter(|_| matches!(status, StatusCode::OK | StatusCode::BAD_REQUEST))
                    .and_then(|body| serde_json::from_str(body).ok())
                    .with_context(|| format!("the daemon answered {status}: {body:.300}"))?;
                if let Some(first) = answer.errors.first() {
                    let (count, reason) = (answer.rejected, &first.reason);
                    tracing::warn!(
                        "the daemon refused {count} events, the first because: {reason}"
                    );
                }
                Ok(())
            }
            Destination::Kafka { settings, producer } => {
                let producer = match producer {
                    Some(producer) => producer,
                    None => producer.insert(Producer::connect(settings)?),
                };
                let mut outcome = Ok(());
                event::decode(&lines, Time::now(), |_, found| match found {
                    Ok(event) if outcome.is_ok() => outcome = producer.send(event),
                    Ok(_) => {}
                    Err(refusal) => tracing::warn!("left out an event: {}", refusal.reason),
                });
                outcome.and(producer.flush())
            }
        }
    }
}
