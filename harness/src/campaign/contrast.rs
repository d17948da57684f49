//! Tries a finding's minimal case on other settings of its runtime, so that its report can say what it needs.

use crate::judge::Verdict;
use crate::run::{Backend, RunSettings};
use crate::signature::Symptom;
use crate::triage::Form;
use std::cell::OnceCell;

/// The other settings of one backend. Each is started when it is first asked, and is `None` if there is no such thing.
#[derive(Default)]
pub struct Contrasts {
    all_threads: OnceCell<Option<Backend>>,
    this_cpu: OnceCell<Option<Backend>>,
}

#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub one_thread: bool,
    pub also_on_cpu: Option<bool>,
}

impl Contrasts {
    pub fn needs(&self, form: &Form, accused: &Backend) -> Needs {
        // A large case takes seconds, and a flaky one may pass by chance.
        let is_cheap_and_sure = !form.flaky && !form.repro.subject.is_large();
        let one_thread = is_cheap_and_sure && self.needs_one_thread(form, accused);
        Needs { one_thread, also_on_cpu: self.is_also_on_cpu(form, accused) }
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
            observed.ok().filter(|observed| ![verdict, Verdict::Unsupported].contains(&observed.judgement.verdict))
        };
        let computed = [Verdict::Wrong, Verdict::Crashes, Verdict::AcceptsInvalid].contains(&verdict);
        computed && differs(RunSettings::ALONE).is_some() && differs(RunSettings::FRESH).is_some()
    }
}
