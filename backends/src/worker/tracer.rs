//! Runs a case and records what it reached, as far as there is time for that.

use super::alone;
use crate::adapter::{Adapter, Job};
use crate::coverage::Recorder;
use convict_core::Outcome;
use std::time::{Duration, Instant};

/// An instrumented copy is up to this many times slower.
const SLOWDOWN: u32 = 100;
/// A case of more terms never runs on it.
const MOST_TERMS: i64 = 1 << 18;
/// A case that takes longer than this without it, as on a tiled kernel, is traced only while the allowance lasts.
const QUICK: Duration = Duration::from_micros(200);
/// The allowance starts at this, and grows by the time of each plain run.
const FIRST_ALLOWANCE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Tracer {
    recorder: Recorder,
    plain: Duration,
    /// What tracing the cases that were not quick has taken.
    spent: Duration,
}

impl Tracer {
    /// The answer never comes from an instrumented copy, which the compiler has optimised in another way.
    pub fn run(&mut self, backend: &mut dyn Adapter, job: &Job) -> Outcome {
        let is_small = job.case.plan().is_ok_and(|plan| plan.outputs().saturating_mul(plan.terms()) <= MOST_TERMS);
        let (mut outcome, coverage) = self.recorder.record(|| {
            let (outcome, plain) = timed(|| alone(backend, job));
            self.plain += plain;
            if is_small && plain <= QUICK {
                backend.trace(job);
            } else if is_small && self.spent + plain * SLOWDOWN < FIRST_ALLOWANCE + self.plain {
                self.spent += timed(|| backend.trace(job)).1;
            }
            outcome
        });
        if let Outcome::Answered(answers) = &mut outcome {
            answers[0].coverage = coverage;
        }
        outcome
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adapter::Failure;
    use crate::protocol::Description;
    use convict_core::{Answer, Case, Op};

    struct Kernel {
        time: Duration,
        traces: usize,
    }

    impl Adapter for Kernel {
        fn describe(&self) -> Description {
            Description::default()
        }

        fn declines(&mut self, _: &Case) -> Option<String> {
            None
        }

        fn run(&mut self, _: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
            std::thread::sleep(self.time);
            Ok(vec![vec![Answer::default()]])
        }

        fn trace(&mut self, _: &Job) {
            self.traces += 1;
        }
    }

    #[test]
    fn a_case_is_not_traced_if_that_would_take_seconds() {
        let traces = |time| {
            let (mut kernel, mut tracer) = (Kernel { time, traces: 0 }, Tracer::default());
            let job = Job::new(Case::plain(Op::MaxPool, 1), None);
            (0..10).for_each(|_| assert!(matches!(tracer.run(&mut kernel, &job), Outcome::Answered(_))));
            kernel.traces
        };
        assert!(traces(Duration::ZERO) > 0 && traces(Duration::from_millis(20)) == 0);
    }
}
