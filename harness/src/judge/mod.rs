//! Compares what a backend did with what the oracle expects. It knows no backend by name.

mod elements;
mod refusal;
mod verdict;

pub use refusal::{essence, gist, normalise};
pub use verdict::{Class, Kind, Verdict};

use crate::features::{Feature, Features, Profile};
use convict_core::oracle::{Axis, Expected, Oracle, Plan, Reading, Rule};
use convict_core::{Answer, Case, DType, Outcome, abridge, join, volume};
use std::sync::OnceLock;

/// A case with everything that judging it needs.
pub struct Subject {
    pub case: Case,
    pub oracle: Result<Oracle, Rule>,
    pub profile: Profile,
    /// Every output of a small case, worked out once for all backends.
    expected: OnceLock<Vec<Expected>>,
}

/// How far a value may be from the oracle's.
#[derive(Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// The oracle's own bound for each element.
    Derived {
        /// The backend's Conv may use Winograd or FFT.
        transforms: bool,
        /// It has been told that it may compute in this type.
        precision: Option<DType>,
    },
    /// ONNX's backend tests: rtol 1e-3 and atol 1e-7.
    Suite,
}

impl Tolerance {
    pub const PLAIN: Self = Self::Derived { transforms: false, precision: None };
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    pub kind: Option<Kind>,
    /// Present if it is a failure for triage to look into.
    pub class: Option<Class>,
    pub message: String,
    /// The first outputs that differ.
    pub positions: Vec<i64>,
    /// Which of the outcome's answers this is about.
    pub answer: usize,
    /// The worker may have damaged itself: it gave a wrong shape, or swallowed an error.
    pub spoils_worker: bool,
    /// No batch came back for a dynamic shape, which is how a swallowed error looks. The next model may well crash.
    pub swallowed_error: bool,
}

pub const OVERWRITTEN: &str = "an input is overwritten";

/// How many differing outputs a judgement keeps: as many as a report shows.
pub const KEPT_POSITIONS: usize = 64;

impl Judgement {
    fn passed(verdict: Verdict, message: impl Into<String>) -> Self {
        Self {
            verdict,
            kind: None,
            class: None,
            message: message.into(),
            positions: vec![],
            answer: 0,
            spoils_worker: false,
            swallowed_error: false,
        }
    }

    pub fn failed(class: Class, kind: Option<Kind>, message: String) -> Self {
        Self { kind, class: Some(class.clone()), ..Self::passed(class.verdict(), message) }
    }
}

pub fn show_shape(shape: &[i64]) -> String {
    if shape.is_empty() { "a scalar".into() } else { abridge(&join(shape, "x"), 120) }
}

impl Subject {
    pub fn new(case: Case) -> Self {
        Self::with(Oracle::new(&case), case)
    }

    /// See [`Oracle::probing`].
    pub fn probed(case: Case) -> Self {
        Self::with(Oracle::probing(&case), case)
    }

    fn with(oracle: Result<Oracle, Rule>, case: Case) -> Self {
        let profile = Profile::new(&case, oracle.as_ref().ok());
        Self { profile, case, oracle, expected: OnceLock::new() }
    }

    /// Whether it is valid, and could be a part of a model that people run.
    pub fn is_ordinary(&self) -> bool {
        let is_plain = |own: &Oracle| !own.is_large() && !own.has_undefined && !own.node.plan.is_empty();
        self.oracle.as_ref().is_ok_and(is_plain) && self.profile.all.is_ordinary()
    }

    /// A network has most features somewhere, so only those of a graph say how it will end.
    pub fn telling_features(&self) -> Features {
        let of_graph = || self.profile.all.iter().filter(|&feature| feature >= Feature::Graph).collect();
        if self.case.network.is_some() { of_graph() } else { self.profile.all }
    }

    pub fn is_large(&self) -> bool {
        self.oracle.as_ref().is_ok_and(|oracle| oracle.is_large())
    }

    pub fn judge(&self, outcome: &Outcome, tolerance: Tolerance) -> Judgement {
        match outcome {
            Outcome::Unsupported(why) => Judgement::passed(Verdict::Unsupported, gist(why)),
            Outcome::Unchecked(why) => Judgement::passed(Verdict::Unchecked, abridge(why, 300)),
            Outcome::Crashed { how, log, site } => {
                let rule = self.oracle.as_ref().err().copied();
                let on = rule.map_or(String::new(), |rule| format!(" on an invalid node ({rule})"));
                let log = refusal::uncoloured(log);
                let last_words =
                    log.trim_end().lines().last().map_or(String::new(), |line| format!(": {}", abridge(line, 200)));
                let at = site
                    .as_ref()
                    .and_then(|site| site.split(' ').next())
                    .map_or(String::new(), |at| format!(" at {at}"));
                let message = format!("{how}{at}{on}{last_words}");
                Judgement::failed(Class::Crash(how.clone(), rule), None, message)
            }
            Outcome::Hung { seconds } => Judgement::failed(
                Class::Hang(self.oracle.as_ref().err().copied()),
                None,
                format!("no answer in {seconds} s"),
            ),
            Outcome::Refused(text) => self.judge_refusal(text),
            Outcome::Answered(answers) => self.judge_answers(answers, tolerance),
        }
    }

    /// The worst of one answer for each algorithm, then the inputs, and then the further outputs.
    fn judge_answers(&self, answers: &[Answer], tolerance: Tolerance) -> Judgement {
        let own: Vec<(usize, &Answer)> = answers.iter().enumerate().filter(|(_, one)| !one.intermediate).collect();
        let judge = |&(answer, one): &(usize, &Answer)| {
            let mut judgement = self.judge_answer(one, tolerance);
            if let Some(kernel) = one.kernel.as_ref().filter(|_| own.len() > 1 && judgement.class.is_some()) {
                judgement.message += &format!(", by {kernel}");
            }
            let misshapen = judgement.verdict == Verdict::Wrong && judgement.positions.is_empty()
                || volume(&one.shape) == 0 && judgement.class.is_some();
            let swallowed_error = one.shape.first() == Some(&0) && judgement.class.is_some() && self.case.is_dynamic();
            Judgement { answer, spoils_worker: misshapen || swallowed_error, swallowed_error, ..judgement }
        };
        let worst = own.iter().map(judge).min_by_key(|judgement| judgement.verdict);
        let worst = worst.unwrap_or_else(|| Judgement::passed(Verdict::Unsupported, "no answer"));
        // Winograd's bound, or an invalid node, is no reason to write to an input.
        if answers.iter().any(|one| one.overwrote_input) && self.oracle.is_ok() && worst.verdict != Verdict::Wrong {
            return Judgement::failed(Class::Wrong, Some(Kind::Value), OVERWRITTEN.into());
        }
        let further = answers.iter().filter(|one| one.intermediate && worst.verdict == Verdict::Agrees).zip(1..);
        let failures = further.filter_map(|(answer, nth)| self.judge_further(nth, answer, tolerance));
        failures.min_by_key(|judgement| judgement.verdict).unwrap_or(worst)
    }

    /// Answer `nth` of a case with several outputs. `None` if it is right. A judgement's positions are those of the
    /// first output, so this has none.
    fn judge_further(&self, nth: usize, answer: &Answer, tolerance: Tolerance) -> Option<Judgement> {
        let whole = self.oracle.as_ref().ok()?;
        let oracle = whole.of_each_output().into_iter().nth(nth)?;
        if answer.shape != oracle.shape {
            let (name, shape, right) =
                (self.output_name(&oracle), show_shape(&answer.shape), show_shape(&oracle.shape));
            return Some(Judgement::failed(
                Class::Wrong,
                Some(Kind::Shape),
                format!("{name} has shape {shape}, expected {right}"),
            ));
        }
        let judgement = self.judge_elements(&oracle, answer, tolerance);
        let wrong = (judgement.verdict == Verdict::Wrong).then(|| Judgement { positions: vec![], ..judgement })?;
        // A later node, such as a Clip, can hide another reading from the first output.
        let gives_it = |(_, other): &(Reading, Oracle)| {
            let own = other.of_each_output().into_iter().nth(nth).filter(|own| own.shape == answer.shape);
            own.is_some_and(|own| self.judge_elements(&own, answer, tolerance).verdict != Verdict::Wrong)
        };
        Some(match whole.alternatives(&self.case, &whole.shape).find(gives_it) {
            Some((reading, _)) => Judgement { verdict: Verdict::Ambiguous, class: Some(unclear(reading)), ..wrong },
            None => wrong,
        })
    }

    fn output_name(&self, oracle: &Oracle) -> String {
        self.case.outputs().swap_remove(oracle.place()).0
    }

    fn judge_refusal(&self, text: &str) -> Judgement {
        let (validation, gist) = (Some(Kind::Validation), gist(text));
        match &self.oracle {
            Err(rule) => Judgement::passed(Verdict::Agrees, format!("refuses an invalid node ({rule}): {gist}")),
            // The format allows a batch of 0. It does not say whether a window can slide over nothing.
            Ok(oracle) if oracle.node.plan.is_empty() && !has_only_an_empty_batch(&oracle.node.plan) => {
                Judgement::passed(Verdict::Agrees, format!("refuses an empty tensor: {gist}"))
            }
            Ok(oracle) if oracle.has_undefined => {
                let message = format!("refuses a {}: {gist}", Reading::EmptyWindow);
                Judgement::failed(Class::Unclear { reading: Reading::EmptyWindow, refused: true }, validation, message)
            }
            Ok(oracle) => match self.reading_that_may_refuse(oracle) {
                Some(reading) => Judgement::failed(
                    Class::Unclear { reading, refused: true },
                    validation,
                    format!("refuses {reading}: {gist}"),
                ),
                None => Judgement::failed(Class::Refusal, validation, gist),
            },
        }
    }

    /// A reading by which the model may be invalid. The nodes after a window node expect the oracle's extents, and the
    /// text may allow it others.
    fn reading_that_may_refuse(&self, oracle: &Oracle) -> Option<Reading> {
        let resized = |axis: &Axis| self.case.alternatives_of(axis).into_iter().find(|(_, one)| one.out != axis.out);
        let plans = Vec::from_iter(self.case.windows().iter().filter_map(|window| window.plan().ok()));
        let in_a_network = plans.iter().filter(|_| self.case.network.is_some()).flat_map(|plan| &plan.axes);
        let mut expected = self.case.axes_spanned_after().map(|axis| &oracle.node.plan.axes[axis]).chain(in_a_network);
        plans.iter().find_map(|plan| plan.unsettled).or_else(|| expected.find_map(resized).map(|(reading, _)| reading))
    }

    fn judge_answer(&self, answer: &Answer, tolerance: Tolerance) -> Judgement {
        let shape = || show_shape(&answer.shape);
        let oracle = match &self.oracle {
            Ok(oracle) => oracle,
            Err(rule) => {
                let silent = volume(&answer.shape) == 0 && volume(&self.case.x) > 0 && *rule != Rule::NegativeOutput;
                let class = if silent { Class::Silence } else { Class::Invalid(*rule) };
                return Judgement::failed(class, Some(Kind::Validation), format!("returns {} for {rule}", shape()));
            }
        };
        if let Some(judgement) = self.judge_indices_shape(oracle, answer) {
            return judgement;
        }
        let own = (answer.shape == oracle.shape).then(|| self.judge_elements(oracle, answer, tolerance));
        match own {
            Some(own) if own.verdict == Verdict::Agrees && oracle.has_undefined && !oracle.node.plan.is_empty() => {
                let message = format!("returns {} although it has a {}", shape(), Reading::EmptyWindow);
                Judgement::failed(unclear(Reading::EmptyWindow), Some(Kind::Validation), message)
            }
            Some(own) if own.verdict != Verdict::Wrong => own,
            own => self.judge_by_alternatives(oracle, answer, tolerance, own),
        }
    }

    fn judge_indices_shape(&self, oracle: &Oracle, answer: &Answer) -> Option<Judgement> {
        let (plan, indices) = (&oracle.node.plan, answer.indices_shape.as_deref().unwrap_or(&[]));
        let message = || format!("Indices of shape {}, expected {}", show_shape(indices), show_shape(&plan.shape));
        let class = if plan.is_empty() && volume(indices) == 0 { unclear(Reading::EmptyTensor) } else { Class::Wrong };
        let wrong = self.case.node.indices && answer.shape == plan.shape && indices != plan.shape;
        wrong.then(|| Judgement::failed(class, Some(Kind::Index), message()))
    }

    /// For an answer that is not the oracle's. `own` is how its elements differ, if it has the oracle's shape.
    fn judge_by_alternatives(
        &self,
        oracle: &Oracle,
        answer: &Answer,
        tolerance: Tolerance,
        own: Option<Judgement>,
    ) -> Judgement {
        let message = format!("shape {}, expected {}", show_shape(&answer.shape), show_shape(&oracle.shape));
        let departure = own.clone().unwrap_or(Judgement::failed(Class::Wrong, Some(Kind::Shape), message));
        let excused =
            |reading| Judgement { verdict: Verdict::Ambiguous, class: Some(unclear(reading)), ..departure.clone() };
        if oracle.node.plan.is_empty() && volume(&answer.shape) == 0 {
            return excused(Reading::EmptyTensor);
        }
        let has_indices = !self.case.node.indices || answer.indices_shape.as_ref() == Some(&answer.shape);
        let mut nearest = own;
        for (reading, other) in oracle.alternatives(&self.case, &answer.shape).filter(|_| has_indices) {
            let judgement = self.judge_elements(&other, answer, tolerance);
            match judgement.verdict {
                Verdict::Wrong => {
                    let message = format!("{}, by the reading that gives its {}", judgement.message, departure.message);
                    nearest.get_or_insert(Judgement { message, ..judgement });
                }
                Verdict::Unsupported => return judgement,
                _ => return excused(reading),
            }
        }
        nearest.unwrap_or(departure)
    }
}

fn has_only_an_empty_batch(plan: &Plan) -> bool {
    plan.batch == 0 && volume(&plan.shape[1..]) > 0 && plan.channels * plan.plane() > 0
}

fn unclear(reading: Reading) -> Class {
    Class::Unclear { reading, refused: false }
}
