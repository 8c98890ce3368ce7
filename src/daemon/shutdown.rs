//! The request to stop, for threads and tasks alike.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Shutdown {
    token: CancellationToken,
    sleepers: Arc<(Mutex<()>, Condvar)>,
}

impl Shutdown {
    pub fn request(&self) {
        let _held = self.sleepers.0.lock();
        self.token.cancel();
        self.sleepers.1.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        self.token.is_cancelled()
    }

    pub async fn requested(&self) {
        self.token.cancelled().await;
    }

    /// Blocks for `period`, or less if it is time to stop. True if the caller should go on.
    pub fn sleep(&self, period: Duration) -> bool {
        let (lock, wake) = &*self.sleepers;
        wake.wait_while_for(&mut lock.lock(), |()| !self.is_requested(), period);
        !self.is_requested()
    }
}
