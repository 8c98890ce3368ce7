//! Queues parcels, and has one thread commit them in groups.

mod pace;
mod stats;
mod worker;

use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use self::pace::Backfill;
pub use self::pace::Pace;
use crate::ledger::{Horizon, Ledger, SealedParcel, Writer};
pub use crate::ledger::{Parcel, Reject, Source};
use crate::model::engine::{RunId, Set, StageId};

/// A commit holds the sums of each run and stage that it touches, however few their events.
const ROW_WEIGHT_BYTES: usize = 2000;

/// Lets a daemon that is starting read what it needs first.
const FIRST_CHECK_AFTER: Duration = Duration::from_secs(60);

/// What became of a parcel, once that is durable.
#[derive(Debug)]
pub struct Outcome {
    /// Repeats count as accepted.
    pub accepted: u64,
    pub rejected: u64,
    /// In a flood of them, only the first.
    pub refused: Vec<Reject>,
}

#[derive(Debug, thiserror::Error)]
pub enum SendError {
    #[error("events are arriving faster than they can be stored; send these again shortly")]
    Busy,
    #[error("events cannot be stored: {0}")]
    Unavailable(String),
}

/// May be dropped: the parcel commits all the same.
pub struct Ticket(oneshot::Receiver<Result<Outcome, SendError>>);

fn stopped() -> SendError {
    SendError::Unavailable("jobtab is stopping".to_owned())
}

impl Ticket {
    pub fn wait(self) -> Result<Outcome, SendError> {
        self.0.blocking_recv().unwrap_or_else(|_| Err(stopped()))
    }

    /// The outcome, if there is one yet. It is given once.
    pub fn poll(&mut self) -> Option<Result<Outcome, SendError>> {
        match self.0.try_recv() {
            Err(oneshot::error::TryRecvError::Empty) => None,
            done => Some(done.unwrap_or_else(|_| Err(stopped()))),
        }
    }
}

impl IntoFuture for Ticket {
    type Output = Result<Outcome, SendError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.0.await.unwrap_or_else(|_| Err(stopped())) })
    }
}

type Reply = oneshot::Sender<Result<Outcome, SendError>>;
type Call = Box<dyn FnOnce(&mut Writer, Horizon) + Send>;

#[derive(Default)]
struct State {
    parcels: VecDeque<(SealedParcel, Reply)>,
    weight_bytes: usize,
    /// The runs and stages that `parcels` name.
    rows: Set<(RunId, Option<StageId>)>,
    /// When the oldest of `parcels` came.
    waiting_since: Option<Instant>,
    /// Somebody is waiting for an answer, so the next commit should not wait for more parcels.
    hurry: bool,
    calls: Vec<Call>,
    /// Each is dropped once the writer has no queued left.
    awaiting_queued_work: Vec<oneshot::Sender<()>>,
    behind: BTreeSet<&'static str>,
    backfill: Backfill,
    billing_is_behind: bool,
    /// Why the last commit failed.
    fault: Option<String>,
    closing: bool,
}

impl State {
    fn push(&mut self, parcel: SealedParcel, reply: Reply) {
        let runs = parcel.batch.runs.iter().map(|run| (run.id, None));
        let stages = parcel.batch.stages.keys().map(|(run, stage)| (*run, Some(*stage)));
        let new_rows = runs.chain(stages).filter(|row| self.rows.insert(*row)).count();
        self.weight_bytes += parcel.weight_bytes() + new_rows * ROW_WEIGHT_BYTES;
        self.waiting_since.get_or_insert_with(Instant::now);
        self.parcels.push_back((parcel, reply));
        stats::QUEUE_BYTES.set(self.weight_bytes as i64);
    }

    /// Takes the first `count` parcels off the queue.
    fn take(&mut self, count: usize) -> (Vec<SealedParcel>, Vec<Reply>) {
        let rest = self.parcels.split_off(count);
        let taken = self.parcels.drain(..).unzip();
        (self.weight_bytes, self.waiting_since, self.hurry) = (0, None, false);
        self.rows.clear();
        stats::QUEUE_BYTES.set(0);
        rest.into_iter().for_each(|(parcel, reply)| self.push(parcel, reply));
        taken
    }
}

struct Shared {
    state: Mutex<State>,
    has_work: Condvar,
    has_room: Condvar,
    capacity_bytes: usize,
    worker: Mutex<Option<std::thread::JoinHandle<Result<()>>>>,
}

#[derive(Clone)]
pub struct Intake(Arc<Shared>);

impl Intake {
    /// It runs until `finish` is called.
    pub fn start(ledger: &Ledger, pace: Pace) -> Result<Intake> {
        stats::register();
        if pace == Pace::Live {
            ledger.0.store.watch_for_damage(FIRST_CHECK_AFTER)?;
        }
        let shared = Arc::new(Shared {
            state: Mutex::default(),
            has_work: Condvar::new(),
            has_room: Condvar::new(),
            capacity_bytes: ledger.options().limits.queue_bytes.max(1) as usize,
            worker: Mutex::default(),
        });
        let worker = worker::Worker::new(shared.clone(), Writer::new(ledger.clone()), pace);
        let thread = std::thread::Builder::new().name("commit".to_owned()).spawn(|| worker.run());
        *shared.worker.lock() = Some(thread.context("cannot start the commit thread")?);
        Ok(Intake(shared))
    }

    /// Blocks while the queue is full.
    pub fn send(&self, parcel: impl Into<SealedParcel>) -> Result<Ticket, SendError> {
        let (parcel, shared) = (parcel.into(), &self.0);
        let mut state = shared.state.lock();
        let is_full =
            |state: &mut State| state.weight_bytes >= shared.capacity_bytes && !state.closing;
        shared.has_room.wait_while(&mut state, is_full);
        self.enqueue(&mut state, parcel)
    }

    /// Refuses at once what it cannot expect to commit soon.
    pub fn try_send(&self, parcel: impl Into<SealedParcel>) -> Result<Ticket, SendError> {
        let parcel = parcel.into();
        let mut state = self.0.state.lock();
        if let Some(cause) = &state.fault {
            return Err(SendError::Unavailable(cause.clone()));
        }
        // Sources that block fill the queue whenever they are behind, so these get room beyond it.
        if state.weight_bytes >= self.0.capacity_bytes + self.0.capacity_bytes / 2 {
            return Err(SendError::Busy);
        }
        self.enqueue(&mut state, parcel)
    }

    fn enqueue(&self, state: &mut State, parcel: SealedParcel) -> Result<Ticket, SendError> {
        if state.closing {
            return Err(state.fault.clone().map_or_else(stopped, SendError::Unavailable));
        }
        let (reply, ticket) = oneshot::channel();
        state.hurry |= parcel.source == Source::Http;
        let is_first = state.waiting_since.is_none();
        state.push(parcel, reply);
        if is_first || state.hurry || state.weight_bytes >= self.0.capacity_bytes {
            self.0.has_work.notify_one();
        }
        Ok(Ticket(ticket))
    }

    /// Has what is queued committed now, without waiting for more.
    pub fn hurry(&self) {
        self.0.state.lock().hurry = true;
        self.0.has_work.notify_one();
    }

    /// While any source is behind, the horizon waits for it and no alert is sent.
    pub fn set_behind(&self, source: &'static str, is_behind: bool) {
        let behind = &mut self.0.state.lock().behind;
        if if is_behind { behind.insert(source) } else { behind.remove(source) } {
            self.0.has_work.notify_one();
        }
    }

    /// False while a source or billing is behind, or old events are pouring in.
    pub fn caught_up(&self) -> bool {
        let state = self.0.state.lock();
        state.behind.is_empty() && !state.billing_is_behind && !state.backfill.is_going_on()
    }

    /// The error says why events cannot be stored.
    pub fn health(&self) -> Result<(), String> {
        self.0.state.lock().fault.clone().map_or(Ok(()), Err)
    }

    /// Runs `work` on the commit thread, after what is queued, and blocks until it is done.
    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer, Horizon) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let mut state = self.0.state.lock();
        if let Some(cause) = &state.fault {
            return Err(SendError::Unavailable(cause.clone()).into());
        }
        if !state.closing {
            state.calls.push(Box::new(|writer, horizon| drop(reply.send(work(writer, horizon)))));
            state.hurry = true;
            self.0.has_work.notify_one();
        } else {
            drop(reply);
        }
        drop(state);
        answer.blocking_recv().map_err(|_| stopped())?
    }

    /// Blocks until what is queued is committed, and all that follows from it is billed up to the
    /// horizon. Other events go on being committed meanwhile.
    pub fn settle(&self) -> Result<()> {
        let (done, wait) = oneshot::channel();
        let shared = self.0.clone();
        self.call(move |writer, _| {
            writer.advance_all()?;
            shared.state.lock().awaiting_queued_work.push(done);
            Ok(())
        })?;
        Ok(wait
            .blocking_recv()
            .map_err(|_| self.health().map_or_else(SendError::Unavailable, |()| stopped()))?)
    }

    /// Commits what is queued and stops. For files this is the end of input, so everything is then
    /// billed up to the latest `ts`.
    pub fn finish(&self) -> Result<()> {
        self.0.state.lock().closing = true;
        self.0.has_work.notify_one();
        self.0.has_room.notify_all();
        let Some(worker) = self.0.worker.lock().take() else { return Ok(()) };
        worker.join().map_err(|_| anyhow!("the commit thread failed"))?
    }
}
