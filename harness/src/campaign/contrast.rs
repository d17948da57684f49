//! Tries a finding's minimal case on other settings of its runtime, so that its report can say what it needs.

use crate::judge::Verdict;
use crate::run::{Backend, RunSettings, TimeLimit};
use crate::signature::Symptom;
use crate::triage::Form;
use std::cell::OnceCell;

/// The other settings of one backend. Each is started when it is first asked, and is `None` if there is no such thing.
#[derive(Default)]
pub struct Contrasts {
    all_threads: OnceCell<Option<Backend>>,
    this_cpu: OnceCell<Option<Backend>>,
    no_passes: OnceCell<Option<Backend>>,
}

#[derive(Clone, Default)]
pub struct Needs {
    pub one_thread: bool,
    pub also_on_cpu: Option<bool>,
    pub pass: Option<String>,
}

impl Contrasts {
    pub fn needs(&self, form: &Form, accused: &Backend) -> Needs {
        // A large case takes seconds, and a flaky one may pass by chance.
        let is_cheap_and_sure = !form.flaky && !form.repro.subject.is_large();
        let one_thread = is_cheap_and_sure && self.needs_one_thread(form, accused);
        let pass = is_cheap_and_sure.then(|| self.guilty_pass(form, accused)).flatten();
        Needs { one_thread, also_on_cpu: self.is_also_on_cpu(form, accused), pass: pass.map(String::from) }
    }

    /// The pass of the optimiser without which the case agrees. It is found by halving the list.
    fn guilty_pass(&self, form: &Form, accused: &Backend) -> Option<&'static str> {
        let (spec, mut passes) = (&accused.target.spec, accused.target.spec.passes());
        let start = |passes: &[&str]| accused.start_other(&spec.without_passes(passes)?);
        let agrees = |backend: &Option<Backend>| {
            // A case that hangs there does not agree, so it need not be waited for.
            let settings = RunSettings { time: TimeLimit::Short, ..RunSettings::HURRIED };
            let observed = backend.as_ref().and_then(|own| own.executor().run_one(&form.repro, settings).ok());
            observed.is_some_and(|observed| observed.judgement.verdict == Verdict::Agrees)
        };
        // Each start of an emulated runtime takes many seconds.
        let is_quick =
            accused.target.description.slowness.is_none() && form.signature.symptom.verdict != Verdict::Hangs;
        if passes.is_empty() || !is_quick || !agrees(self.no_passes.get_or_init(|| start(passes))) {
            return None;
        }
        while passes.len() > 1 {
            let (first, rest) = passes.split_at(passes.len() / 2);
            passes = if agrees(&start(first)) { first } else { rest };
        }
        // It may have taken several together.
        agrees(&start(passes)).then_some(passes[0])
    }

    fn is_also_on_cpu(&self, form: &Form, accused: &Backend) -> Option<bool> {
        let spec = Some(accused.target.spec.on_this_cpu()).filter(|spec| *spec != accused.target.spec)?;
        let cpu = self.this_cpu.get_or_init(|| accused.start_other(&spec)).as_ref()?;
        let observed = cpu.executor().run_one(&form.repro, RunSettings::ALONE).ok()?;
        // A site is another build's offset, and Python words an error in its own way.
        let comparable = |symptom: Symptom| Symptom { site: None, text: None, ..symptom };
        let (own, theirs) = (comparable(form.signature.symptom.clone()), Symptom::of(&observed, &cpu.target));
        Some(theirs.map(comparable).is_some_and(|theirs| own.verdict == theirs.verdict && own.admits(&theirs)))
    }

    fn needs_one_thread(&self, form: &Form, accused: &Backend) -> bool {
        let start = || accused.start_other(&accused.target.spec.with_all_threads()?);
        let verdict = form.signature.symptom.verdict;
        let differs = |settings| {
            let observed = self.all_threads.get_or_init(start).as_ref()?.executor().run_one(&form.repro, settings);
            observed
                .ok()
                .filter(|observed| observed.judgement.verdict.is_judged() && observed.judgement.verdict != verdict)
        };
        let computed = [Verdict::Wrong, Verdict::Crashes, Verdict::AcceptsInvalid].contains(&verdict);
        computed && differs(RunSettings::ALONE).is_some() && differs(RunSettings::FRESH).is_some()
    }
}
