//! Learns what a backend does not run, so that a timed run spends its cases elsewhere.

use crate::generate::{Cell, cell_of};
use crate::judge::{Subject, Verdict};
use crate::run::Odds;
use std::collections::{BTreeSet, HashMap};

/// A cell is lacking once this many of its cases were `unsupported` for no other known reason, and none was judged.
const MISSES: u32 = 3;

#[derive(Default)]
pub struct Gaps {
    /// How often each cell was `unsupported`. `None` once a case of it has been judged.
    misses: HashMap<Cell, Option<u32>>,
    /// For the gaps that features tell, such as Indices or uneven pads.
    declined: Odds,
}

impl Gaps {
    pub fn lacking(&self) -> BTreeSet<Cell> {
        self.misses.iter().filter(|(_, misses)| **misses >= Some(MISSES)).map(|(&cell, _)| cell).collect()
    }

    /// Whether cases with the features of this one are mostly `unsupported`.
    pub fn is_likely_in(&self, subject: &Subject) -> bool {
        self.declined.exceed(subject, 70, 2)
    }

    pub fn learn(&mut self, subject: &Subject, verdict: Verdict) {
        let (unsupported, is_explained) = (verdict == Verdict::Unsupported, self.is_likely_in(subject));
        if subject.oracle.is_err() || subject.case.network.is_some() {
            return self.declined.learn(subject, unsupported);
        }
        let misses = self.misses.entry(cell_of(&subject.case)).or_insert(Some(0));
        *misses = misses.filter(|_| unsupported).map(|misses| misses + u32::from(!is_explained));
        // What a cell lacks says nothing against the features that came with it.
        if misses.is_none() {
            self.declined.learn(subject, unsupported);
        }
    }
}
