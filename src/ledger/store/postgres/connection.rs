//! One connection to PostgreSQL, behind calls that block and that always end.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, SimpleQueryMessage, Statement};

use super::address::Address;

/// A server that says nothing for this long is taken to be gone.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

/// Every query is a look-up or a range of the primary key, whatever the statistics say. The
/// timeouts free what a frozen or vanished client holds.
const SESSION: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off;
    SET plan_cache_mode = force_generic_plan; SET client_min_messages = warning;
    SET lock_timeout = '45s'; SET tcp_user_timeout = '20s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";

/// Moves the bytes of all connections. The ledger is used both with and without a runtime.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("postgres").enable_all();
    builder.build().expect("a thread can be started")
});

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", describe(.0))]
    Database(tokio_postgres::Error),
    #[error("no answer in time")]
    Silence,
}

fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl Failure {
    /// Whether the server is away, as opposed to refusing this client.
    pub fn is_outage(&self) -> bool {
        let Failure::Database(error) = self else { return true };
        // The classes of connection failures, lack of resources, shutdown or start-up; a deadlock
        // or a busy lock.
        if let Some(state) = error.code() {
            return ["08", "53", "57", "40P01", "55P03"]
                .iter()
                .any(|class| state.code().starts_with(class));
        }
        let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
        // A certificate that is not trusted comes as invalid data.
        let is_lost = |cause: &std::io::Error| cause.kind() != std::io::ErrorKind::InvalidData;
        error.is_closed() || cause.is_some_and(is_lost)
    }
}

/// A statement and its parameters.
pub type Request = (String, Vec<Box<dyn ToSql + Sync>>);

/// Threads may share one: their requests are pipelined.
pub struct Connection {
    pub client: Client,
    statements: Mutex<HashMap<String, Statement>>,
    traffic: AbortHandle,
}

impl Connection {
    pub fn open(address: &Address) -> Result<Connection, Failure> {
        let (client, traffic) = {
            let _context = RUNTIME.enter();
            wait_at_most(Duration::from_secs(20), address.config.connect(address.tls.clone()))?
        };
        let traffic = RUNTIME.spawn(traffic).abort_handle();
        let connection = Connection { client, statements: Mutex::default(), traffic };
        connection.run(SESSION)?;
        Ok(connection)
    }

    pub fn run(&self, statements: &str) -> Result<(), Failure> {
        wait(self.client.batch_execute(statements))
    }

    /// Nobody waits for the answer. The connection's next request comes after it.
    pub fn roll_back(&self) {
        _ = self.client.batch_execute("ROLLBACK").now_or_never();
    }

    /// Sends `opening`, which may be empty, and then each request, before it waits for any answer.
    pub fn pipeline(
        &self,
        opening: &str,
        requests: &[Request],
        on_opened: &mut dyn FnMut(),
    ) -> Result<(Vec<SimpleQueryMessage>, Vec<Vec<Row>>), Failure> {
        let statements = requests.iter().map(|(sql, _)| self.prepare(sql));
        let statements: Vec<Statement> = statements.collect::<Result<_, _>>()?;
        let opening = (!opening.is_empty()).then(|| Sent::new(self.client.simple_query(opening)));
        let opening = opening.transpose()?;
        let queries = statements.iter().zip(requests).map(|(statement, (_, parameters))| {
            Sent::new(async move {
                let parameters: Vec<_> = parameters.iter().map(Box::as_ref).collect();
                self.client.query(statement, &parameters).await
            })
        });
        let queries: Vec<_> = queries.collect::<Result<_, _>>()?;
        let opening = opening.map(Sent::answer).transpose()?.unwrap_or_default();
        on_opened();
        Ok((opening, queries.into_iter().map(Sent::answer).collect::<Result<_, _>>()?))
    }

    fn prepare(&self, sql: &str) -> Result<Statement, Failure> {
        if let Some(statement) = self.statements.lock().get(sql) {
            return Ok(statement.clone());
        }
        let statement = wait(self.client.prepare(sql))?;
        self.statements.lock().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

/// A request that has left. `tokio_postgres` sends one when it is first polled.
enum Sent<T, F> {
    Answered(T),
    Awaited(Pin<Box<F>>),
}

impl<T, F: Future<Output = Result<T, tokio_postgres::Error>>> Sent<T, F> {
    fn new(request: F) -> Result<Sent<T, F>, Failure> {
        let mut request = Box::pin(request);
        match tokio::task::unconstrained(request.as_mut()).now_or_never() {
            Some(answer) => answer.map(Sent::Answered).map_err(Failure::Database),
            None => Ok(Sent::Awaited(request)),
        }
    }

    fn answer(self) -> Result<T, Failure> {
        match self {
            Sent::Answered(answer) => Ok(answer),
            Sent::Awaited(request) => wait(request),
        }
    }
}

impl Drop for Connection {
    /// Left alone, it would stay open until the server had answered, and hold its locks.
    fn drop(&mut self) {
        self.traffic.abort();
    }
}

pub fn wait<T>(
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    wait_at_most(ANSWER_TIMEOUT, request)
}

/// Unlike the runtime's own `block_on`, this may be called on any thread.
fn wait_at_most<T>(
    timeout: Duration,
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Failure> {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let (mut request, started) = (pin!(tokio::task::unconstrained(request)), Instant::now());
    loop {
        if let Poll::Ready(answer) = request.as_mut().poll(&mut Context::from_waker(&waker)) {
            return answer.map_err(Failure::Database);
        }
        std::thread::park_timeout(timeout.checked_sub(started.elapsed()).ok_or(Failure::Silence)?);
    }
}
