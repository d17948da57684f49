//! From one backend's failures to findings (docs/findings.md).
//!
//! [`Triage::investigate`] is the whole way: explain, repeat, shrink, test the trigger, confirm, relate, file.

pub mod compare;
mod explain;
mod filing;
mod form;
mod history;
mod isolate;
mod known;
mod minimise;
mod trials;

pub use filing::Bug;
pub use form::Form;
pub use known::{Listed, ListedForm, Scope};
pub use minimise::{Minimal, judge_alone, minimise, node_alone};
pub use trials::{Cache, Failure, Trials};

use crate::judge::Verdict;
use crate::run::{Executor, Observed, Worker};
use crate::signature::{Relation, relate};
use anyhow::Result;
use convict_core::Case;
use std::collections::BTreeMap;
use trials::Trial;

/// How many failures may lead one to the next. The bound is for a runtime that fails in a new way every time.
const DEEPEST: usize = 5;

/// How many of the other failures that a shrink met are looked into. It is the same bound, for the breadth.
const FOLLOWED: usize = 4;

#[derive(Default)]
pub struct Triage {
    /// The entries of the known list for this backend.
    listed: Vec<Listed>,
    forms: Vec<Form>,
    cache: Cache,
    /// Failures that did not happen again, and are in no finding yet.
    unrepeated: Vec<Observed>,
    /// How many failures are being looked into, each on behalf of the one before.
    depth: usize,
    /// Goes up whenever the findings change in more than their hits.
    pub revision: u64,
    /// How many shrinks took each number of runs.
    pub shrink_runs: BTreeMap<usize, u64>,
    /// Cases that failed only once, or whose shrink was interrupted.
    pub unconfirmed: Vec<Case>,
    /// How many failures of each verdict did not happen again.
    pub unrepeated_counts: BTreeMap<Verdict, u64>,
}

/// What became of a case.
pub struct Filed {
    /// The verdict that stands, which is the one that the case gets by itself.
    pub verdict: Verdict,
    /// The id of the known entry that explains it.
    pub known: Option<String>,
}

impl Triage {
    /// Files case `nth` of a batch. The cases before it matter only if it fails because of one of them.
    pub fn file(&mut self, executor: &mut Executor, batch: &[Observed], nth: usize) -> Result<Filed> {
        let mut cache = std::mem::take(&mut self.cache);
        let filed = self.file_with(&mut Trials::new(executor, &mut cache), batch, &batch[nth]);
        self.cache = cache;
        // If the run ends here, the case is kept, but not as a finding: unshrunk, it cannot be told from a known one.
        filed.inspect_err(|_| self.unconfirmed.push(batch[nth].repro.case().clone()))
    }

    /// The id of the known entry that explains `observed` without a shrink.
    pub fn recognise(&mut self, executor: &mut Executor, observed: &Observed) -> Result<Option<String>> {
        let Some(failure) = Failure::of(observed, executor.target()) else { return Ok(None) };
        let form = self.explain(&mut Trials::new(executor, &mut Cache::default()), &failure)?;
        Ok(form.and_then(|form| self.known_id(form)))
    }

    fn file_with(&mut self, trials: &mut Trials, batch: &[Observed], observed: &Observed) -> Result<Filed> {
        if let Some(earlier) = &observed.in_used_worker {
            self.blame_history(trials, batch, earlier)?;
        }
        let verdict = observed.judgement.verdict;
        let Some(failure) = Failure::of(observed, trials.target()) else { return Ok(Filed { verdict, known: None }) };
        let Some(form) = self.explain_or_find(trials, &failure)? else {
            self.blame_history(trials, batch, observed)?;
            return self.file_as_it_is_alone(trials, observed);
        };
        self.count_hit(form, &failure);
        let own = &self.forms[form];
        // The worker was replaced, so only this tells what a known swallowed error does to the next model.
        if own.hits == 1 && own.listed.is_some() && own.signature.symptom.is_swallowed_error() {
            self.try_next_model(trials, form)?;
        }
        // A chain is no more than `ambiguous` where its node alone is.
        let unclear = |node: Failure| node.symptom().verdict == Verdict::Ambiguous;
        let admitted = self.forms[form].signature.symptom.admits(failure.symptom());
        let excused = !admitted && node_alone(trials, &failure)?.is_some_and(unclear);
        Ok(Filed { verdict: if excused { Verdict::Ambiguous } else { verdict }, known: self.known_id(form) })
    }

    fn explain_or_find(&mut self, trials: &mut Trials, failure: &Failure) -> Result<Option<usize>> {
        match self.explain(trials, failure)? {
            None => self.find(trials, failure),
            explained => Ok(explained),
        }
    }

    /// For a case whose failure was not its own.
    fn file_as_it_is_alone(&mut self, trials: &mut Trials, observed: &Observed) -> Result<Filed> {
        let alone = trials.observe(&observed.repro, Worker::Fresh, observed.judgement.verdict)?;
        let form = Failure::of(&alone, trials.target()).map(|failure| self.follow_up(trials, &failure)).transpose()?;
        Ok(Filed { verdict: alone.judgement.verdict, known: form.flatten().and_then(|form| self.known_id(form)) })
    }

    /// The form of a finding that `failure` belongs to, which is filed if it is new. `None` if it will not repeat.
    fn find(&mut self, trials: &mut Trials, failure: &Failure) -> Result<Option<usize>> {
        if self.depth == DEEPEST {
            return Ok(None);
        }
        self.depth += 1;
        let found = self.investigate(trials, failure);
        self.depth -= 1;
        found
    }

    fn investigate(&mut self, trials: &mut Trials, failure: &Failure) -> Result<Option<usize>> {
        // A shared model or a used worker can change how a case fails, so its symptom is the one that it has alone.
        let Trial::Fails(failure) = trials.run(&failure.repro, failure.symptom().verdict)? else { return Ok(None) };
        if let Some(form) = self.explain(trials, &failure)? {
            return Ok(Some(form));
        }
        if let Some(node) = node_alone(trials, &failure)? {
            return self.explain_or_find(trials, &node);
        }
        if let Some(form) = self.separate(trials, &failure)? {
            return Ok(Some(form));
        }
        let mut form = self.shrink_and_file(trials, &failure, Worker::Any, None)?;
        if form.is_none() && trials.fails_in_fresh_worker(&failure)? {
            // What earlier candidates did to the worker led the shrink astray.
            form = self.shrink_and_file(trials, &failure, Worker::Fresh, None)?;
        }
        let Some(form) = form else { return Ok(None) };
        Ok(self.hold_to(trials, form, &failure)?.or(Some(form)))
    }

    /// A finding has to explain the case that was shrunk to it. If it does not, this returns the one that does.
    fn hold_to(&mut self, trials: &mut Trials, form: usize, failure: &Failure) -> Result<Option<usize>> {
        let signature = &self.forms[form].signature;
        if !failure.has_words() || signature.symptom.verdict != failure.symptom().verdict {
            return Ok(None);
        }
        if !signature.reaches(&failure.signature) {
            return self.find(trials, failure);
        }
        if signature.symptom.accounts_for(failure.symptom()) {
            return self.check(trials, form, failure).map(Some);
        }
        match self.separate(trials, failure)? {
            // It needs the trigger, and its output is not what the finding says.
            None if failure.symptom().verdict == Verdict::Wrong => {
                self.shrink_and_file(trials, failure, Worker::Any, Some(form))
            }
            other => Ok(other),
        }
    }

    /// `None` if the minimal case does not fail in a fresh worker. With `unlike`, the failure is kept from looking like
    /// that form, and it is filed only if its trigger makes it look different reliably.
    fn shrink_and_file(
        &mut self,
        trials: &mut Trials,
        failure: &Failure,
        worker: Worker,
        unlike: Option<usize>,
    ) -> Result<Option<usize>> {
        let rival = unlike.map(|form| self.forms[form].signature.symptom.clone());
        // A shrink may not walk into the trigger of a finding that the case does not have.
        let mut foreign =
            self.forms.iter().filter(|form| form.may_explain()).map(|form| &form.signature).collect::<Vec<_>>();
        foreign.retain(|signature| failure.has_words() && !signature.reaches(&failure.signature));
        let allowed = |step: &Failure| {
            let like_rival = rival.as_ref().is_some_and(|rival| rival.accounts_for(step.symptom()));
            !like_rival && foreign.iter().all(|own| relate(own, &step.signature) != Relation::Same)
        };
        let minimal = minimise(trials, failure, worker, &allowed)?;
        *self.shrink_runs.entry(minimal.runs).or_default() += 1;
        for other in minimal.others.iter().rev().take(FOLLOWED) {
            self.follow_up(trials, other)?;
        }
        if let Some(form) = minimal.instead.as_ref().map(|other| self.follow_up(trials, other)).transpose()?.flatten() {
            return Ok(Some(form));
        }
        if let Some(form) = self.explain(trials, &minimal.failure)?.or_else(|| self.twin_of(&minimal.failure)) {
            return Ok(Some(form));
        }
        let mut form = Form::new(minimal.failure.signature, minimal.failure.repro, minimal.control);
        // Special values change what any bug's output holds, and one that cannot be named contradicts nothing.
        let contradicts = form.signature.symptom.names_output() && !form.repro.subject.profile.all.has_special_values();
        let is_parent = |rival: &Form| rival.is_new() && rival.signature.reaches(&form.signature) && !contradicts;
        let parent = unlike.filter(|&rival| is_parent(&self.forms[rival]));
        let others = self.forms.iter().enumerate().filter(|&(nth, form)| form.is_trusted() && Some(nth) != parent);
        let others: Vec<_> = others.map(|(_, form)| &form.signature).collect();
        form.signature = isolate::signature(trials, &form, failure, &others, rival.as_ref())?;
        if unlike.is_some() && form.signature.trigger.reliable != Some(true) {
            return Ok(None);
        }
        self.share_trigger(&mut form);
        if let Some(better) = self.better_form(&form) {
            return Ok(Some(better));
        }
        let Some(form) = form.confirm(trials)? else { return Ok(None) };
        // Its tested words may turn out to be another bug's.
        let parent =
            parent.filter(|&rival| self.forms[rival].signature.trigger.presences().is_in(&form.signature.trigger));
        let nth = self.add(trials, form, parent)?;
        self.try_next_model(trials, nth)?;
        Ok(Some(nth))
    }

    /// Files a failure that triage itself came upon. It is no hit, unless it is the first of its finding.
    fn follow_up(&mut self, trials: &mut Trials, failure: &Failure) -> Result<Option<usize>> {
        match self.forms.iter().position(|form| form.may_explain() && form.covers(failure)) {
            Some(form) => Ok(Some(form)),
            None => self.find(trials, failure),
        }
    }

    fn count_hit(&mut self, form: usize, failure: &Failure) {
        let form = &mut self.forms[form];
        self.revision += u64::from(form.hits == 0);
        form.hits += 1;
        // A case that has two bugs may be counted for one whose symptom it hides.
        if form.signature.operators.contains(&failure.signature.op) {
            form.seen_on.insert(failure.signature.op);
        }
    }
}
