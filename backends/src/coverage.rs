//! Records what instrumented code reaches in a worker. The binary's SanitizerCoverage callbacks end up here.

use crate::code::locate;
use convict_core::answer::{Comparison, Coverage};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicUsize};

/// What convict builds a traced copy of a kernel with. Even `-Og` would fold an early `return` into the block before it.
pub const FLAGS: [&str; 3] = ["-O0", "-g", "-fsanitize-coverage=trace-pc,trace-cmp"];

/// Room for the places that a whole runtime reaches. Pages that are never written cost nothing.
const SLOTS: usize = 1 << 19;
/// A place that finds this many slots taken is dropped.
const PROBES: usize = 8;

/// The callbacks take no lock and allocate nothing. Where a runtime's threads race, a count may be lost.
struct Slot {
    address: AtomicUsize,
    count: AtomicU32,
    /// None for a basic block.
    outcomes: AtomicU8,
    value: AtomicI64,
    constant: AtomicI64,
}

static TABLE: [Slot; SLOTS] = [const {
    Slot {
        address: AtomicUsize::new(0),
        count: AtomicU32::new(0),
        outcomes: AtomicU8::new(0),
        value: AtomicI64::new(0),
        constant: AtomicI64::new(0),
    }
}; SLOTS];
/// The slots whose count is not 0.
static TOUCHED: [AtomicU32; SLOTS] = [const { AtomicU32::new(0) }; SLOTS];
static TOUCHED_COUNT: AtomicUsize = AtomicUsize::new(0);
static IS_RECORDING: AtomicBool = AtomicBool::new(false);
static HAS_BEEN_CALLED: AtomicBool = AtomicBool::new(false);

/// Whether any instrumented code has run in this process.
pub fn is_instrumented() -> bool {
    HAS_BEEN_CALLED.load(Relaxed)
}

/// Counts a visit to `address`. Returns its slot, and whether this is the first visit of the case.
#[inline]
fn visit(address: usize) -> Option<(&'static Slot, bool)> {
    if !IS_RECORDING.load(Relaxed) {
        HAS_BEEN_CALLED.store(true, Relaxed);
        return None;
    }
    let is_usable = |&nth: &usize| [address, 0].contains(&TABLE[nth].address.load(Relaxed));
    let nth = (0..PROBES).map(|probe| (address / 4).wrapping_add(probe) % SLOTS).find(is_usable)?;
    let (slot, count) = (&TABLE[nth], TABLE[nth].count.load(Relaxed));
    slot.count.store(count.saturating_add(1), Relaxed);
    if count == 0 {
        slot.address.store(address, Relaxed);
        TOUCHED[TOUCHED_COUNT.fetch_add(1, Relaxed) % SLOTS].store(nth as u32, Relaxed);
    }
    Some((slot, count == 0))
}

#[inline]
pub fn block(address: usize) {
    visit(address);
}

#[inline]
pub fn compare(address: usize, value: i64, constant: i64) {
    let Some((slot, is_first)) = visit(address) else { return };
    slot.outcomes.store(slot.outcomes.load(Relaxed) | Comparison::outcome(value.cmp(&constant)), Relaxed);
    if is_first {
        slot.value.store(value, Relaxed);
        slot.constant.store(constant, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Recorder {
    /// By address. A library lies elsewhere in each worker, and a place is the same in all.
    places: HashMap<usize, u64>,
}

impl Recorder {
    /// The result of `work`, and what it reached, if it ran any instrumented code.
    pub fn record<T>(&mut self, work: impl FnOnce() -> T) -> (T, Option<Box<Coverage>>) {
        IS_RECORDING.store(true, Relaxed);
        let result = work();
        IS_RECORDING.store(false, Relaxed);
        let mut coverage = Coverage::default();
        for nth in &TOUCHED[..TOUCHED_COUNT.swap(0, Relaxed).min(SLOTS)] {
            let Slot { address, count, outcomes, value, constant } = &TABLE[nth.load(Relaxed) as usize];
            let place = *self.places.entry(address.load(Relaxed)).or_insert_with_key(|&address| place(address));
            let (value, constant) = (value.load(Relaxed), constant.load(Relaxed));
            match (count.swap(0, Relaxed), outcomes.swap(0, Relaxed)) {
                (count, 0) => coverage.blocks.push((place, count.max(1).ilog2() as u8)),
                (_, outcomes) => coverage.comparisons.push(Comparison { place, value, constant, outcomes }),
            }
        }
        (result, (!coverage.blocks.is_empty()).then(|| coverage.into()))
    }
}

fn place(address: usize) -> u64 {
    let (library, offset) = locate(address as *const _).unwrap_or(("", address));
    BuildHasherDefault::<DefaultHasher>::default().hash_one(library) << 32 | u64::from(offset as u32)
}
