//! The first Ctrl-C or SIGTERM asks the run to wind up. A second ends the process at once.

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;

static DEADLINE: OnceLock<Instant> = OnceLock::new();
static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

pub fn catch() -> std::io::Result<()> {
    // `timeout` and some CI runners send SIGTERM twice, so only Ctrl-C has a second stage.
    flag::register_conditional_shutdown(SIGINT, 130, REQUESTED.clone())?;
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| flag::register(signal, REQUESTED.clone()).map(drop))
}

/// From then on, cases and shrinks in progress are given up too.
pub fn set_deadline(deadline: Instant) {
    let _ = DEADLINE.set(deadline);
}

pub fn must_stop() -> bool {
    requested() || DEADLINE.get().is_some_and(|deadline| Instant::now() > *deadline)
}

pub fn requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
