//! Makes cases for the outcomes that the comparisons in instrumented code have not had yet.

use crate::generate::substitutions;
use crate::run::Observed;
use convict_core::Case;
use convict_core::answer::Comparison;
use std::collections::{HashMap, VecDeque};

/// Beyond this many waiting cases, the oldest are dropped.
const WAITING: usize = 4096;

#[derive(Default)]
pub struct Comparisons {
    /// For each place, the outcomes that it has had and how many cases have reached it.
    places: HashMap<u64, (u8, u64)>,
    /// The newest come first, since they lie deepest in the code.
    waiting: VecDeque<Case>,
}

impl Comparisons {
    pub fn learn(&mut self, observed: &Observed) {
        for comparison in observed.coverage.iter().flat_map(|coverage| &coverage.comparisons) {
            let (outcomes, cases) = self.places.entry(comparison.place).or_default();
            (*outcomes, *cases) = (*outcomes | comparison.outcomes, *cases + 1);
            // Many outcomes cannot be had, so each is tried ever more seldom.
            let is_due = |step: &i64| cases.is_power_of_two() && *outcomes & Comparison::outcome(step.cmp(&0)) == 0;
            for wanted in [-1, 1, 0].into_iter().filter(is_due).map(|step| comparison.constant.saturating_add(step)) {
                let cases = substitutions(observed.repro.case(), comparison.value, wanted);
                cases.into_iter().for_each(|case| self.waiting.push_front(case));
            }
        }
        self.waiting.truncate(WAITING);
    }

    pub fn next_case(&mut self) -> Option<Case> {
        self.waiting.pop_front()
    }

    pub fn has_cases(&self) -> bool {
        !self.waiting.is_empty()
    }
}
