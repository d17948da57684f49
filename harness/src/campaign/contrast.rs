//! Tries a finding's minimal case on other settings of its runtime, so that its report can say what it needs.

use crate::judge::Verdict;
use crate::run::{Backend, RunSettings};
use crate::triage::Form;
use std::cell::OnceCell;

/// The other settings of one backend. Each is started when it is first asked, and is `None` if there is no such thing.
#[derive(Default)]
pub struct Contrasts {
    all_threads: OnceCell<Option<Backend>>,
}

#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub one_thread: bool,
}

impl Contrasts {
    pub fn needs(&self, form: &Form, accused: &Backend) -> Needs {
        // A large case takes seconds, and a flaky one may pass by chance.
        if form.flaky || form.repro.subject.is_large() {
            return Needs::default();
        }
        Needs { one_thread: self.needs_one_thread(form, accused) }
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
