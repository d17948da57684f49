//! Failures that a case does not have by itself: an earlier model spoilt the worker, or it is down to chance.

use super::Triage;
use super::form::Form;
use super::trials::{Failure, Trial, Trials};
use crate::judge::{Kind, Verdict};
use crate::run::{Observed, Repro};
use crate::signature::{Holds, Signature, Symptom, Trigger};
use anyhow::Result;
use convict_core::{Attr, Case, Node, Op};

/// How many earlier cases may be to blame for a failure that does not repeat alone. Five halvings find the one.
const HISTORY: usize = 32;
/// This many failures that do not repeat are a finding. One or two may be the machine's doing.
const SEVERAL: usize = 3;
/// How many of them the run's record lists, which is enough to look for a pattern.
const LISTED: usize = 20;

impl Triage {
    /// Files `victim`, which does not fail like that alone, against the case of `batch` that made it fail.
    pub(super) fn blame_history(&mut self, trials: &mut Trials, batch: &[Observed], victim: &Observed) -> Result<()> {
        let mut earlier: Vec<&Observed> = batch.iter().filter(|other| other.sent < victim.sent).collect();
        earlier.retain(|other| other.repro.then.is_none() && other.repro.case().isa == victim.repro.case().isa);
        earlier.sort_by_key(|other| other.sent);
        let earlier: Vec<Repro> = earlier.iter().rev().take(HISTORY).rev().map(|other| other.repro.clone()).collect();
        let culprit = find_culprit(trials, &earlier, victim)?;
        // An invalid node can read past its own buffers, and then any earlier model changes what it does.
        let valid_victim = victim.repro.subject.oracle.is_ok().then(|| victim.repro.case().clone());
        for then in [bystander()].into_iter().chain(valid_victim) {
            let Some(culprit) = culprit else { break };
            if self.file_pair(trials, Repro::new(culprit.case().clone(), Some(then)))? {
                return Ok(());
            }
        }
        // The culprit may have been a shared model, which cannot be run again. The site still tells a late crash.
        for nth in 0..self.forms.len() {
            if self.forms[nth].signature.symptom.late {
                self.try_form(trials, nth)?;
            }
        }
        let site = Symptom::of(victim, trials.target()).and_then(|symptom| symptom.known_site().map(String::from));
        let at_site =
            |form: &&mut Form| form.signature.symptom.late && site.is_some() && form.signature.symptom.site == site;
        match self.forms.iter_mut().filter(|form| form.is_trusted()).find(at_site) {
            Some(form) => form.hits += 1,
            None => self.note_unrepeated(trials, victim)?,
        }
        Ok(())
    }

    /// A worker is replaced after a wrong shape, so whether that spoils the next model has to be asked.
    pub(super) fn try_next_model(&mut self, trials: &mut Trials, form: usize) -> Result<()> {
        let Form { signature: Signature { symptom, .. }, repro, .. } = &self.forms[form];
        let misshapen = symptom.verdict == Verdict::Wrong && symptom.kind == Some(Kind::Shape);
        let pair = Repro::new(repro.case().clone(), Some(bystander()));
        let suspect = !symptom.late && (misshapen || symptom.holds == Some(Holds::Nothing));
        if suspect
            && matches!(
                trials.run(&Case { isa: repro.case().isa, ..bystander() }.into(), Verdict::Agrees)?,
                Trial::Agrees
            )
        {
            self.file_pair(trials, pair)?;
        }
        Ok(())
    }

    /// False if the second case of `pair` does not fail.
    fn file_pair(&mut self, trials: &mut Trials, pair: Repro) -> Result<bool> {
        let Trial::Fails(failure) = trials.run(&pair, Verdict::Crashes)? else { return Ok(false) };
        let form = self.explain_or_find(trials, &failure)?;
        form.inspect(|&form| self.count_hit(form, &failure));
        Ok(form.is_some())
    }

    /// A failure that does not repeat still happened. Once there are several, each verdict among them is a finding.
    fn note_unrepeated(&mut self, trials: &mut Trials, observed: &Observed) -> Result<()> {
        self.unconfirmed.extend((self.unconfirmed.len() < LISTED).then(|| observed.repro.case().clone()));
        *self.unrepeated_counts.entry(observed.judgement.verdict).or_default() += 1;
        self.unrepeated.push(observed.clone());
        let has_finding = self.forms.iter().any(|form| form.signature.symptom.unrepeatable && form.hits > 0);
        if self.unrepeated.len() < SEVERAL && !has_finding {
            return Ok(());
        }
        for observed in std::mem::take(&mut self.unrepeated) {
            let symptom = Symptom { unrepeatable: true, ..Symptom::bare(observed.judgement.verdict) };
            let failure = Failure::new(observed.repro.clone(), symptom, trials.target());
            let form = match self.forms.iter().position(|form| form.covers(&failure)) {
                Some(form) => form,
                None => {
                    let signature = Signature { trigger: Trigger::default(), ..failure.signature.clone() };
                    self.add(trials, Form::new(signature, failure.repro.clone(), None), None)?
                }
            };
            let own = &mut self.forms[form];
            if own.observed.is_none() {
                (own.repro, own.flaky, own.observed) = (observed.repro.clone(), true, Some(observed));
            }
            self.count_hit(form, &failure);
        }
        Ok(())
    }
}

/// A case that every backend gets right, to see what an earlier one did to the worker.
fn bystander() -> Case {
    let mut node = Node::new(Op::MaxPool);
    node.set(Attr::KernelShape, vec![2]);
    Case { opset: 12, ..Case::new(node, vec![1, 1, 3]) }
}

/// Which of the cases `earlier` makes `victim` fail as it did, if one of them does.
fn find_culprit<'a>(trials: &mut Trials, mut earlier: &'a [Repro], victim: &Observed) -> Result<Option<&'a Repro>> {
    let mut fails_after = |earlier: &[Repro]| -> Result<bool> {
        let last = trials.last_of(&[earlier, std::slice::from_ref(&victim.repro)].concat())?;
        Ok(last.is_some_and(|last| last.judgement.class == victim.judgement.class))
    };
    if earlier.is_empty() || !fails_after(earlier)? || fails_after(&[])? {
        return Ok(None);
    }
    while earlier.len() > 1 {
        let (first, last) = earlier.split_at(earlier.len() / 2);
        earlier = match () {
            () if fails_after(last)? => last,
            () if fails_after(first)? => first,
            () => return Ok(None),
        };
    }
    Ok(earlier.first())
}
