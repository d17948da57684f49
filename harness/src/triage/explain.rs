//! Whether a finding explains a failure: the case has its trigger, and stops failing that way without it.

use super::Triage;
use super::trials::{Failure, Trial, Trials};
use crate::judge::Verdict;
use crate::run::Repro;
use crate::shrink::without;
use anyhow::Result;

/// A trigger is taken out of every failure until this many in a row have stopped failing, and after that out of one
/// in [`CHECK_EVERY`]. On OpenVINO a run costs as much as ten packed cases and one case in ten fails, so these checks
/// take about 3% of the time.
const PROVEN_AFTER: u64 = 2;
const CHECK_EVERY: u64 = 32;

impl Triage {
    /// The form that explains `failure` without a shrink, if there is one.
    pub(super) fn explain(&mut self, trials: &mut Trials, failure: &Failure) -> Result<Option<usize>> {
        for nth in 0..self.forms.len() {
            // Trying a form can change what it covers, as where a late crash has moved.
            let form = &self.forms[nth];
            let may_fit =
                form.covers(failure) || form.signature.symptom.late && form.repro.case() == failure.repro.case();
            let fits = may_fit && self.try_form(trials, nth)? && self.forms[nth].covers(failure);
            if fits && self.forms[nth].is_trusted() {
                return self.check(trials, nth, failure).map(Some);
            }
        }
        Ok(None)
    }

    /// Takes the trigger of form `nth` out of `failure`. Returns that form, or the one of what still fails.
    pub(super) fn check(&mut self, trials: &mut Trials, nth: usize, failure: &Failure) -> Result<usize> {
        let form = &mut self.forms[nth];
        let same_verdict = form.signature.symptom.verdict == failure.symptom().verdict;
        let due = !same_verdict || form.explained < PROVEN_AFTER || form.explained.is_multiple_of(CHECK_EVERY);
        form.explained += 1;
        if !due || form.repro.case() == failure.repro.case() {
            return Ok(nth);
        }
        let Some(rest) = self.without_trigger(nth, failure).next() else { return Ok(nth) };
        match trials.run(&rest, failure.symptom().verdict)? {
            // If the rest is only `ambiguous`, the trigger is what makes this a bug.
            Trial::Fails(rest)
                if rest.symptom().verdict == failure.symptom().verdict && failure.symptom().admits(rest.symptom()) =>
            {
                self.forms[nth].explained = 0;
                Ok(self.find(trials, &rest)?.unwrap_or(nth))
            }
            _ => Ok(nth),
        }
    }

    /// For an output that no misreading gives because two bugs meet in it. It has the trigger of one, and without
    /// that trigger the other shows by itself.
    pub(super) fn separate(&mut self, trials: &mut Trials, failure: &Failure) -> Result<Option<usize>> {
        if failure.symptom().verdict != Verdict::Wrong || failure.symptom().is_specific() || !failure.has_words() {
            return Ok(None);
        }
        for nth in 0..self.forms.len() {
            let signature = &self.forms[nth].signature;
            let reaches = signature.symptom.verdict == Verdict::Wrong && signature.reaches(&failure.signature);
            if !(reaches
                && signature.symptom.names_output()
                && self.try_form(trials, nth)?
                && self.forms[nth].is_trusted())
            {
                continue;
            }
            for rest in self.without_trigger(nth, failure) {
                if let Trial::Fails(rest) = trials.run(&rest, Verdict::Wrong)?
                    && let Some(other) = self.find(trials, &rest)?
                {
                    return Ok(Some(if rest.symptom().verdict == Verdict::Wrong { other } else { nth }));
                }
            }
        }
        Ok(None)
    }

    /// The repro of `failure` without each word of the trigger of form `nth`. The words take turns at being first.
    fn without_trigger<'a>(&self, nth: usize, failure: &'a Failure) -> impl Iterator<Item = Repro> + use<'a> {
        let mut words: Vec<_> = self.forms[nth].signature.trigger.words().collect();
        let turn = (self.forms[nth].hits as usize).checked_rem(words.len()).unwrap_or(0);
        words.rotate_left(turn);
        let cases = words
            .into_iter()
            .filter_map(|word| without(&failure.repro.subject, word, &failure.signature.trigger, 1).pop());
        cases.map(|case| failure.repro.with_case(case))
    }
}
