//! Judges a group of nodes on a backend.

use super::Group;
use super::data::{Weights, trials};
use crate::edit::Edit;
use crate::finding::Entry;
use crate::judge::Verdict;
use crate::run::{Backend, Observed, RunSettings};
use crate::signature::Failure;
use crate::store::Known;
use anyhow::Result;
use convict_core::Case;

/// What a backend does with a group, over all sizes.
#[derive(Clone)]
pub struct Row {
    /// The worst of `verdicts`.
    pub verdict: Verdict,
    /// One for each size.
    pub verdicts: Vec<Verdict>,
    /// The run that gave the worst, or why there was none.
    pub worst: Result<Observed, String>,
    /// The backend did not take the neighbours, so the node ran alone.
    pub ran_alone: bool,
}

impl Row {
    pub fn is_affected(&self) -> bool {
        self.verdict < Verdict::Ambiguous
    }

    /// Another form may also leave a runtime no choice of reading. None avoids the ties of a quantised node.
    pub fn wants_a_way_out(&self) -> bool {
        let is_float = self.worst.as_ref().is_ok_and(|own| own.repro.case().quantisation.is_none());
        self.is_affected() || self.verdict == Verdict::Ambiguous && is_float
    }
}

pub struct Checker {
    pub backend: Backend,
    entries: Vec<Entry>,
}

impl Checker {
    pub fn new(backend: Backend, known: &Known) -> Self {
        Self { entries: known.entries_for(&backend.target), backend }
    }

    pub fn check(&mut self, group: &Group) -> Result<Row> {
        let mut row = Row { verdict: Verdict::Agrees, verdicts: vec![], worst: Err(String::new()), ran_alone: false };
        for (nth, case) in group.cases.iter().enumerate() {
            // Deep in a network, several sizes come to one case.
            if let Some(earlier) = group.cases[..nth].iter().position(|earlier| earlier == case) {
                row.verdicts.push(row.verdicts[earlier]);
                continue;
            }
            let result = match case {
                Ok(case) => Ok(self.with_or_without_neighbours(case, &group.weights, &mut row.ran_alone)?),
                Err(why) => Err(why.clone()),
            };
            let verdict = result.as_ref().map_or(Verdict::Unsupported, |observed| observed.judgement.verdict);
            if nth == 0 || verdict < row.verdict {
                (row.verdict, row.worst) = (verdict, result);
            }
            row.verdicts.push(verdict);
        }
        Ok(row)
    }

    fn with_or_without_neighbours(&mut self, case: &Case, weights: &Weights, ran_alone: &mut bool) -> Result<Observed> {
        let whole = self.judge(case, weights)?;
        if whole.judgement.verdict != Verdict::Unsupported || !case.has_neighbours() || case.quantisation.is_some() {
            return Ok(whole);
        }
        let alone = self.judge(&case.with(|case| (case.before, case.after) = (vec![], vec![])), weights)?;
        *ran_alone |= alone.judgement.verdict != Verdict::Unsupported;
        Ok(alone)
    }

    /// The first trial that fails, or else the worst that is judged.
    fn judge(&mut self, case: &Case, weights: &Weights) -> Result<Observed> {
        let (executor, mut results) = (&mut self.backend.executor(), Vec::new());
        for trial in trials(case, weights) {
            results.push(executor.run_one(&trial.into(), RunSettings::ALONE)?);
            // A worker that died of an earlier trial is no all-clear.
            results.append(&mut executor.displaced);
            if results.iter().any(|own| own.judgement.verdict < Verdict::Ambiguous) {
                break;
            }
        }
        let rank =
            |observed: &Observed| (observed.judgement.verdict == Verdict::Unsupported, observed.judgement.verdict);
        results.into_iter().min_by_key(rank).ok_or_else(|| anyhow::anyhow!("{case} is invalid"))
    }

    /// The id of the entry that owns the failure in `row`.
    pub fn known(&self, row: &Row) -> Option<String> {
        let failure = Failure::of(row.worst.as_ref().ok()?, &self.backend.target)?;
        self.entries.iter().find(|entry| entry.owns(&failure)).map(|entry| entry.id.clone())
    }
}
