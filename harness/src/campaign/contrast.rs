//! Tries a finding's minimal case on other settings of its runtime, so that its report can say what it needs.

use crate::finding::Finding;
use crate::judge::Verdict;
use crate::run::{Backend, RunSettings};
use crate::signature::{Failure, Symptom};
use std::cell::OnceCell;

/// The other settings of one backend. Each is started when it is first asked, and is `None` if there is no such thing.
#[derive(Default)]
pub struct Contrasts {
    all_threads: OnceCell<Option<Backend>>,
    this_cpu: OnceCell<Option<Backend>>,
}

#[derive(Clone, Default)]
pub struct Needs {
    pub one_thread: bool,
    pub also_on_cpu: Option<bool>,
}

impl Contrasts {
    pub fn needs(&self, finding: &Finding, accused: &Backend) -> Needs {
        // A large case takes seconds, and a flaky one may pass by chance.
        let one_thread = !finding.flaky && !finding.case.is_large() && self.needs_one_thread(finding, accused);
        Needs { one_thread, also_on_cpu: self.is_also_on_cpu(finding, accused) }
    }

    fn is_also_on_cpu(&self, finding: &Finding, accused: &Backend) -> Option<bool> {
        let spec = Some(accused.target.spec.on_this_cpu()).filter(|spec| *spec != accused.target.spec)?;
        let cpu = self.this_cpu.get_or_init(|| accused.start_other(&spec)).as_ref()?;
        let observed = cpu.executor().run_one(&finding.repro(), RunSettings::ALONE).ok()?;
        // A site is another build's offset, and Python words an error in its own way.
        let comparable = |symptom: Symptom| Symptom { site: None, text: None, ..symptom };
        let (own, theirs) = (comparable(finding.symptom.clone()?), Failure::of(&observed, &cpu.target));
        Some(theirs.is_some_and(|theirs| own.admits(&comparable(theirs.symptom))))
    }

    fn needs_one_thread(&self, finding: &Finding, accused: &Backend) -> bool {
        let start = || accused.start_other(&accused.target.spec.with_all_threads()?);
        let differs = |settings| {
            let observed = self.all_threads.get_or_init(start).as_ref()?.executor().run_one(&finding.repro(), settings);
            observed.ok().map(|own| own.judgement.verdict).filter(|own| own.is_judged() && *own != finding.verdict)
        };
        let computed = [Verdict::Wrong, Verdict::Crashes, Verdict::AcceptsInvalid].contains(&finding.verdict);
        computed && differs(RunSettings::ALONE).is_some() && differs(RunSettings::FRESH).is_some()
    }
}
