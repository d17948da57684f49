//! Learns at run time how often the cases with each pair of features end in some way.

use crate::features::Feature;
use crate::judge::Subject;
use convict_core::Op;

/// Counts are halved here, so that old cases fade within a few batches and a count fits 16 bits.
const MEMORY: u16 = 1024;

#[derive(Clone)]
pub struct Odds {
    /// (it happened, run), by operator and two features.
    counts: Vec<(u16, u16)>,
}

impl Default for Odds {
    fn default() -> Self {
        Self { counts: vec![(0, 0); Op::ALL.len() * Feature::ALL.len().pow(2)] }
    }
}

impl Odds {
    pub fn learn(&mut self, subject: &Subject, happened: bool) {
        // Where one pair explains it, the others that came along take no blame.
        let cause = self.likeliest(subject, 2).filter(|&(_, percent)| happened && percent > 60).map(|(pair, _)| [pair]);
        for &pair in cause.as_ref().map_or(subject.pairs(), |cause| cause) {
            let (times, run) = &mut self.counts[pair as usize];
            (*times, *run) = (*times + u16::from(happened), *run + 1);
            if *run == MEMORY {
                (*times, *run) = (*times / 2, *run / 2);
            }
        }
    }

    /// Whether it has happened to over `percent` of the cases with some pair of this one's features.
    /// Each pair starts with `doubt` cases to which it did not.
    pub fn exceed(&self, subject: &Subject, percent: u32, doubt: u32) -> bool {
        self.likeliest(subject, doubt).is_some_and(|(_, found)| found > percent)
    }

    /// Whether it has had several chances to happen to each pair of this case, and has hardly taken any.
    pub fn are_proven_low(&self, subject: &Subject) -> bool {
        subject.pairs().iter().map(|&pair| self.counts[pair as usize]).all(|(times, run)| run >= 3 && times * 5 < run)
    }

    /// Of the pairs to which it happens a fifth of the time or more, the likeliest, and its percentage.
    fn likeliest(&self, subject: &Subject, doubt: u32) -> Option<(u32, u32)> {
        let percent = |&pair: &u32| {
            let (times, run) = self.counts[pair as usize];
            let (times, run) = (u32::from(times), u32::from(run) + doubt);
            (times * 5 >= run).then(|| (pair, times * 100 / run))
        };
        subject.pairs().iter().filter_map(percent).max_by_key(|&(_, percent)| percent)
    }
}
