//! Starts triage from the known list. An entry explains only what it says that it saw.

use super::form::{Form, Owner, SECOND_CHANCES, State};
use super::isolate::Sample;
use super::trials::{Failure, Trial, Trials};
use super::{Triage, isolate};
use crate::judge::{Kind, Verdict};
use crate::run::{Cpu, Executor, Observed, Repro, Target, Worker};
use crate::signature::{Refusal, Signature, Symptom, Trigger};
use anyhow::Result;
use convict_backends::Release;
use convict_backends::setup::version_key;
use convict_core::{Case, Op};

/// An entry of the known list.
pub struct Listed {
    pub id: String,
    pub aliases: Vec<String>,
    /// The backend that it was seen on, with its settings.
    pub backend: String,
    /// Its own form comes first, and then its variants.
    pub forms: Vec<ListedForm>,
    /// Its cases now pass where they used to fail.
    pub fixed: bool,
}

pub struct ListedForm {
    pub signature: Signature,
    pub repro: Repro,
    pub control: Option<Case>,
    /// The trigger as the list has it, if the list is of format 1 and so has no symptom.
    pub without_symptom: Option<Vec<String>>,
    /// The release and the kinds of CPU that it was seen on, where the list says.
    pub version: Option<String>,
    pub cpus: Vec<Cpu>,
}

/// What a run can generate.
pub struct Scope<'a> {
    pub ops: &'a [Op],
    pub large: bool,
    /// An entry that was seen on this very release cannot have been fixed, so it waits until a failure fits it.
    pub spares_same_release: bool,
}

impl Listed {
    pub fn is_named(&self, id: &str) -> bool {
        self.id == id || self.aliases.iter().any(|alias| alias == id)
    }
}

impl ListedForm {
    fn was_seen_on(&self, target: &Target) -> bool {
        self.cpus.is_empty() || self.cpus.contains(&target.cpu_for(self.repro.case()))
    }

    /// Whether its case would fail on `target` if nobody had mended it. An older release may never have had the bug.
    fn is_expected_on(&self, target: &Target) -> bool {
        let is_older = |version: &String| version_key(target.version()) < version_key(version);
        self.was_seen_on(target) && (is_own_build(target) || !self.version.as_ref().is_some_and(is_older))
    }
}

/// Whether `target` is a published build, and the one that `form` was seen on.
fn is_same_release(form: &ListedForm, target: &Target) -> bool {
    let is_published = target.spec.runtime.package.is_some() && !is_own_build(target);
    is_published && form.version.as_deref() == Some(target.version())
}

fn is_own_build(target: &Target) -> bool {
    matches!(target.spec.release, Release::Path(_))
}

impl Triage {
    pub fn new(listed: Vec<Listed>) -> Self {
        let mut forms = Vec::new();
        for (entry, own) in listed.iter().enumerate() {
            forms.extend(own.forms.iter().enumerate().map(|(nth, form)| Form {
                owner: Owner::Listed(entry),
                state: if form.signature.symptom.unrepeatable { State::Present } else { State::Untried },
                listed: Some(nth),
                ..Form::new(form.signature.clone(), form.repro.clone(), form.control.clone())
            }));
        }
        Self { listed, forms, ..Self::default() }
    }

    /// The entries whose cases now pass.
    pub fn fixed(&self) -> impl Iterator<Item = &Listed> {
        self.listed.iter().filter(|entry| entry.fixed)
    }

    /// Runs the case of each entry that is within `scope`, once. Variants wait until a failure fits one.
    pub fn replay_known(&mut self, executor: &mut Executor, scope: &Scope) -> Result<()> {
        let mut cache = std::mem::take(&mut self.cache);
        let trials = &mut Trials::new(executor, &mut cache);
        let in_scope = |form: &ListedForm| form.signature.operators.iter().any(|op| scope.ops.contains(op));
        // Replaying a hang teaches the run not to wait for its like, so those come first and are never spared.
        let hangs = |form: &Form| form.signature.symptom.verdict == Verdict::Hangs;
        let (first, rest): (Vec<_>, Vec<_>) = (0..self.forms.len()).partition(|&nth| hangs(&self.forms[nth]));
        for nth in first.into_iter().chain(rest) {
            let form @ Form { owner: Owner::Listed(entry), listed: Some(0), .. } = &self.forms[nth] else { continue };
            let forms = &self.listed[*entry].forms;
            let is_spared = scope.spares_same_release && is_same_release(&forms[0], trials.target()) && !hangs(form);
            if forms.iter().any(in_scope) && (scope.large || !form.repro.subject.is_large()) && !is_spared {
                self.try_case(trials, nth)?;
            }
        }
        self.cache = cache;
        Ok(())
    }

    /// Finds out all that is not yet known of form `nth`, the first time that it matters. False if it explains nothing.
    pub(super) fn try_form(&mut self, trials: &mut Trials, nth: usize) -> Result<bool> {
        self.try_case(trials, nth)?;
        let Form { signature, repro, state, .. } = &self.forms[nth];
        if signature.trigger.reliable.is_none()
            && !signature.symptom.is_specific()
            && !signature.symptom.names_output()
            && !signature.symptom.late
        {
            let reliable = match state {
                State::Present if repro.subject.is_large() => signature.trigger.features.thresholds().next().is_some(),
                State::Present => Sample::of(trials, repro, &signature.trigger, &signature.symptom)?
                    .is_reliable(&signature.trigger, None),
                _ => false,
            };
            self.forms[nth].signature.trigger.reliable = Some(reliable);
        }
        Ok(self.forms[nth].may_explain())
    }

    fn try_case(&mut self, trials: &mut Trials, nth: usize) -> Result<()> {
        if let Form { state: State::Untried, owner: Owner::Listed(entry), listed: Some(place), .. } = self.forms[nth] {
            let verdict = self.replay(trials, nth, entry, place)?;
            if place == 0 && verdict == Verdict::Agrees {
                self.ask_if_fixed(trials, entry)?;
            }
        }
        Ok(())
    }

    /// Runs the case of form `nth`, which is at `place` in its `entry`, and returns today's verdict.
    fn replay(&mut self, trials: &mut Trials, nth: usize, entry: usize, place: usize) -> Result<Verdict> {
        let (target, listed) = (trials.target(), &self.listed[entry].forms[place]);
        let expected = listed.is_expected_on(target) && self.listed[entry].backend == target.spec.label();
        let mut tries = 0;
        let (observed, today) = loop {
            let worker = if tries == 0 { Worker::Any } else { Worker::Fresh };
            let observed = trials.replay(&listed.repro, worker, listed.signature.symptom.verdict)?;
            let today = Failure::of(&observed, target).map(|failure| recurring(trials, listed, failure)).transpose()?;
            if let Some(signature) = today.as_ref().and_then(|today| as_it_is_today(listed, today, target)) {
                return self.mark_present(trials, nth, signature, observed);
            }
            // A flaky finding that passes once is not fixed.
            tries += 1;
            if tries > SECOND_CHANCES || !expected || observed.judgement.verdict == Verdict::Unsupported {
                break (observed, today);
            }
        };
        let contradicted = today.is_some() && listed.was_seen_on(target);
        self.forms[nth].state = if contradicted { State::Void } else { State::Dormant };
        if let Some(failure) = Failure::of(&observed, target) {
            self.follow_up(trials, &failure)?;
        }
        Ok(observed.judgement.verdict)
    }

    fn mark_present(
        &mut self,
        trials: &mut Trials,
        nth: usize,
        mut signature: Signature,
        observed: Observed,
    ) -> Result<Verdict> {
        let form = &self.forms[nth];
        let (Owner::Listed(entry), Some(place)) = (form.owner, form.listed) else {
            return Ok(observed.judgement.verdict);
        };
        if self.listed[entry].forms[place].without_symptom.is_some() {
            signature.trigger = tested_trigger(trials, form, &signature)?;
        }
        let (form, verdict) = (&mut self.forms[nth], observed.judgement.verdict);
        (form.signature, form.state, form.observed) = (signature, State::Present, Some(observed));
        Ok(verdict)
    }

    /// An entry whose own case passes is fixed if that is news, and no variant of it fails.
    fn ask_if_fixed(&mut self, trials: &mut Trials, entry: usize) -> Result<()> {
        let (target, listed) = (trials.target(), &self.listed[entry]);
        if listed.backend != target.spec.label() || !listed.forms.iter().any(|form| form.is_expected_on(target)) {
            return Ok(());
        }
        // What a damaged heap or an invalid node does is down to chance, so on the same release a pass is no news.
        let first = &listed.forms[0];
        if (first.signature.symptom.late || first.repro.subject.oracle.is_err()) && is_same_release(first, target) {
            return Ok(());
        }
        let own: Vec<usize> =
            (0..self.forms.len()).filter(|&nth| self.forms[nth].owner == Owner::Listed(entry)).collect();
        for &nth in &own {
            self.try_case(trials, nth)?;
            if self.forms[nth].state == State::Present {
                return Ok(());
            }
        }
        own.into_iter().for_each(|nth| self.forms[nth].state = State::Void);
        self.listed[entry].fixed = true;
        self.revision += 1;
        Ok(())
    }
}

/// The symptom of `failure`, the case of `listed`, without what only that one case shows.
fn recurring(trials: &mut Trials, listed: &ListedForm, failure: Failure) -> Result<Symptom> {
    let mut symptom = failure.symptom().clone();
    let untested =
        listed.without_symptom.is_some() && symptom.verdict == Verdict::Wrong && !symptom.is_swallowed_error();
    if untested || symptom.says_more_than(&listed.signature.symptom) {
        Sample::of(trials, &failure.repro, &listed.signature.trigger, &symptom)?.test_evidence(&mut symptom, &failure);
    }
    Ok(symptom)
}

/// The signature that `listed` has in this run, if its case still fails as the list says.
fn as_it_is_today(listed: &ListedForm, today: &Symptom, target: &Target) -> Option<Signature> {
    let mut signature = listed.signature.clone();
    // The answer that was called wrong is now one of a reading's alternatives.
    if signature.symptom.verdict == Verdict::Wrong && today.reading.is_some() && today.kind != Some(Kind::Validation) {
        return Some(Signature::new(signature.target, signature.op, today.clone(), Trigger::default()));
    }
    if let Some(words) = &listed.without_symptom {
        // All that format 1 stored of a symptom is its verdict, and the first words of its trigger.
        let same_text = today.text == words.first().cloned().map(Refusal::from);
        let same_heading = today.heading().is_none_or(|heading| words.starts_with(&heading));
        let fits = today.verdict == signature.symptom.verdict && (same_text || same_heading);
        return fits.then(|| Signature::new(signature.target, signature.op, today.clone(), signature.trigger));
    }
    // A site is an offset, which moves with every build, and with the kernel that a CPU gets. That of a late crash
    // moves with the heap too. Elsewhere it is where the listed case crashes there.
    let same_build =
        !is_own_build(target) && listed.version.as_deref().is_none_or(|version| version == target.version());
    let site_holds = same_build && listed.was_seen_on(target) && !signature.symptom.late;
    if !site_holds && signature.symptom.known_site().is_some() {
        signature.symptom.site = today.site.clone();
    }
    let stored = &signature.symptom;
    (stored.verdict == today.verdict && stored.accounts_for(today)).then_some(signature)
}

/// For an entry of format 1, whose words were never tested, and which has none for a refusal.
fn tested_trigger(trials: &mut Trials, form: &Form, signature: &Signature) -> Result<Trigger> {
    let (symptom, all) = (&signature.symptom, form.repro.subject.profile.all);
    if symptom.is_its_own_trigger() {
        return Ok(Trigger::default());
    }
    if form.repro.subject.is_large() {
        return Ok(if symptom.text.is_some() { isolate::of_large_case(&form.repro, None) } else { signature.trigger });
    }
    let listed = if symptom.heading().is_some() { all } else { signature.trigger.features };
    let still_fails = |found: &Failure| isolate::fails_alike(symptom, found.symptom());
    let tested = Trigger::of_features(
        isolate::needed_features(trials, &form.repro, listed, symptom.verdict, &still_fails)?.0,
        all,
    );
    // The control passed when the entry was made. If it fails now, the bug has spread, and that is not known.
    let Some(control) = form.control.clone().map(|control| form.repro.with_case(control)) else { return Ok(tested) };
    let spread = tested.is_in(&Trigger::of(&control.subject))
        && matches!(trials.run(&control, symptom.verdict)?, Trial::Fails(found) if still_fails(&found));
    Ok(if spread { Trigger::of_features(listed, all) } else { tested })
}
