//! Compares what a backend did with what the oracle expects. It knows no backend by name.

mod refusal;
mod verdict;

pub use refusal::{essence, gist, normalise};
pub use verdict::{Class, Kind, Verdict};

use crate::features::{Feature, Profile};
use convict_core::neighbour::Broadcast;
use convict_core::oracle::{Expected, Oracle, Reading, Rule};
use convict_core::schema::Reduce;
use convict_core::{Answer, Case, Dynamic, Neighbour, Outcome, abridge, join, unravel, volume};
use rayon::prelude::*;
use std::borrow::Cow;
use std::sync::OnceLock;

/// A case with everything that judging it needs.
pub struct Subject {
    pub case: Case,
    pub oracle: Result<Oracle, Rule>,
    pub profile: Profile,
    pairs: OnceLock<Vec<u32>>,
    /// Every output of a small case, worked out once for all backends.
    expected: OnceLock<Vec<Expected>>,
}

/// How far a value may be from the oracle's.
#[derive(Clone, Copy, PartialEq)]
pub enum Tolerance {
    /// The oracle's own bound for each element.
    Derived,
    /// For a backend whose Conv may use Winograd or FFT.
    Transforms,
    /// ONNX's backend tests: rtol 1e-3 and atol 1e-7.
    Suite,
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
        let oracle = Oracle::new(&case);
        let profile = Profile::new(&case, oracle.as_ref().ok());
        Self { profile, case, oracle, pairs: OnceLock::new(), expected: OnceLock::new() }
    }

    /// A number for its operator with each pair of its features, a feature and itself included.
    /// An invalid node has one number, for its rule, in a place that no pair takes.
    pub fn pairs(&self) -> &[u32] {
        self.pairs.get_or_init(|| {
            let (count, op) = (Feature::ALL.len() as u32, self.case.op() as u32);
            if let Err(rule) = self.oracle {
                return vec![op * count * count + 1 + rule as u32];
            }
            let features: Vec<u32> = self.profile.all.iter().map(|feature| feature as u32).collect();
            let mut pairs = Vec::with_capacity(features.len() * (features.len() + 1) / 2);
            for (nth, a) in features.iter().enumerate() {
                pairs.extend(features[..=nth].iter().map(|b| (op * count + a) * count + b));
            }
            pairs
        })
    }

    pub fn is_large(&self) -> bool {
        self.oracle.as_ref().is_ok_and(|oracle| oracle.plan.is_large())
    }

    pub fn judge(&self, outcome: &Outcome, tolerance: Tolerance) -> Judgement {
        match outcome {
            Outcome::Unsupported(why) => Judgement::passed(Verdict::Unsupported, gist(why)),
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
            Outcome::Answered(answers) => {
                let judge = |(answer, one): (usize, &Answer)| {
                    let mut judgement = self.judge_answer(one, tolerance);
                    if let Some(kernel) = one.kernel.as_ref().filter(|_| answers.len() > 1 && judgement.class.is_some())
                    {
                        judgement.message += &format!(", by {kernel}");
                    }
                    let misshapen = judgement.verdict == Verdict::Wrong && judgement.positions.is_empty()
                        || volume(&one.shape) == 0 && judgement.class.is_some();
                    let swallowed_error = one.shape.first() == Some(&0)
                        && judgement.class.is_some()
                        && self.case.dynamic != Dynamic::None;
                    Judgement { answer, spoils_worker: misshapen || swallowed_error, swallowed_error, ..judgement }
                };
                let worst = answers.iter().enumerate().map(judge).min_by_key(|judgement| judgement.verdict);
                worst.unwrap_or_else(|| Judgement::passed(Verdict::Unsupported, "no answer"))
            }
        }
    }

    fn judge_refusal(&self, text: &str) -> Judgement {
        let (validation, gist) = (Some(Kind::Validation), gist(text));
        match &self.oracle {
            Err(rule) => Judgement::passed(Verdict::Agrees, format!("refuses an invalid node ({rule}): {gist}")),
            Ok(oracle) if oracle.plan.is_empty() => {
                Judgement::passed(Verdict::Agrees, format!("refuses an empty tensor: {gist}"))
            }
            Ok(oracle) if oracle.has_undefined() => {
                let message = format!("refuses a {}: {gist}", Reading::EmptyWindow);
                Judgement::failed(Class::Unclear { reading: Reading::EmptyWindow, refused: true }, validation, message)
            }
            Ok(oracle) => match oracle.plan.unsettled.or_else(|| self.reading_behind_constant(oracle)) {
                Some(reading) => Judgement::failed(
                    Class::Unclear { reading, refused: true },
                    validation,
                    format!("refuses {reading}: {gist}"),
                ),
                None => Judgement::failed(Class::Refusal, validation, gist),
            },
        }
    }

    /// A constant after the node has the oracle's extents. If the text allows the node another, the model may be invalid.
    fn reading_behind_constant(&self, oracle: &Oracle) -> Option<Reading> {
        let spans = |from_last: usize| {
            let constants = self.case.after.iter().filter_map(|neighbour| match neighbour {
                Neighbour::Mul(Broadcast(axes)) | Neighbour::Add(Broadcast(axes)) => axes.iter().rev().nth(from_last),
                _ => None,
            });
            constants.copied().any(|full| full)
        };
        let spanned = oracle.plan.axes.iter().rev().enumerate().filter(|&(from_last, _)| spans(from_last));
        spanned.filter_map(|(_, axis)| axis.reading_with(axis.out + 1, self.settles_dropped_windows(oracle))).next()
    }

    /// LpPool's text has never said that a window is dropped.
    fn settles_dropped_windows(&self, oracle: &Oracle) -> bool {
        self.case.opset >= 22 && oracle.reduce != Reduce::Norm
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
        if let Some(judgement) = self.judge_shape(oracle, answer) {
            return judgement;
        }
        match self.judge_elements(oracle, answer, tolerance) {
            judgement if judgement.class.is_none() && oracle.has_undefined() && !oracle.plan.is_empty() => {
                let message = format!("returns {} although it has a {}", shape(), Reading::EmptyWindow);
                Judgement::failed(unclear(Reading::EmptyWindow), Some(Kind::Validation), message)
            }
            judgement => judgement,
        }
    }

    fn judge_shape(&self, oracle: &Oracle, answer: &Answer) -> Option<Judgement> {
        let plan = &oracle.plan;
        let differs =
            |name: &str, shape: &[i64]| format!("{name} {}, expected {}", show_shape(shape), show_shape(&plan.shape));

        if answer.shape == plan.shape {
            let indices = answer.indices_shape.as_deref().unwrap_or(&[]);
            let class = if plan.is_empty() { unclear(Reading::EmptyTensor) } else { Class::Wrong };
            let wrong = self.case.node.indices && indices != plan.shape;
            return wrong.then(|| Judgement::failed(class, Some(Kind::Index), differs("Indices of shape", indices)));
        }
        // Ambiguous only if every axis that differs does so by a named reading.
        let comparable = answer.shape.len() == plan.shape.len() && answer.shape[..2] == plan.shape[..2];
        let settled = self.settles_dropped_windows(oracle);
        let differing = plan.axes.iter().zip(answer.shape.iter().skip(2)).filter(|(axis, out)| axis.out != **out);
        let readings: Option<Vec<_>> = differing.map(|(axis, &out)| axis.reading_with(out, settled)).collect();
        let reading = match readings {
            Some(readings) if comparable => readings.first().copied(),
            _ if plan.is_empty() => Some(Reading::EmptyTensor),
            _ => plan.unsettled.filter(|_| comparable),
        };
        Some(Judgement::failed(
            reading.map_or(Class::Wrong, unclear),
            Some(Kind::Shape),
            differs("shape", &answer.shape),
        ))
    }

    fn judge_elements(&self, oracle: &Oracle, answer: &Answer, tolerance: Tolerance) -> Judgement {
        let slack = if tolerance == Tolerance::Transforms { oracle.transform_tolerance() } else { 0.0 };
        let (mut wrong, mut departures, mut judged) = (Vec::new(), Vec::new(), 0);
        let expectations: Cow<[Expected]> = match answer.positions {
            None => self.expected.get_or_init(|| expectations(oracle, answer)).into(),
            Some(_) => expectations(oracle, answer).into(),
        };
        for (nth, (&actual, &expected)) in answer.values.iter().zip(&*expectations).enumerate() {
            let position = answer.position(nth);
            let Expected::Value { value, reading, .. } = expected else { continue };
            judged += 1;
            let slack = if tolerance == Tolerance::Suite { 1e-7 + 1e-3 * value.abs() } else { slack };
            let close = value.is_finite() && (value - actual).abs() <= slack
                || slack == f64::INFINITY && tolerance != Tolerance::Suite;
            let kind = if !expected.allows(actual) && !close {
                Kind::Value
            } else if self.case.node.indices && !oracle.allows_index(position, answer.indices[nth]) {
                Kind::Index
            } else {
                continue;
            };
            if reading.is_some() { &mut departures } else { &mut wrong }.push((nth, kind, value, reading));
        }
        let differences = if wrong.is_empty() { departures } else { wrong };
        let Some(&(nth, kind, value, reading)) = differences.first() else {
            return match judged == 0 && !answer.values.is_empty() && !oracle.has_undefined() {
                true => Judgement::passed(Verdict::Unsupported, "no output can be judged in this type"),
                false => Judgement::passed(Verdict::Agrees, ""),
            };
        };
        let (position, dtype) = (answer.position(nth), self.case.dtype);
        let (name, actual, expected) = match kind {
            Kind::Value => ("y", dtype.show(answer.values[nth]), dtype.show(value)),
            _ => ("indices", answer.indices[nth].to_string(), oracle.index_at(position).unwrap_or(-1).to_string()),
        };
        let at = join(unravel(position, &oracle.plan.shape), ",");
        let (count, total) = (differences.len(), answer.values.len());
        let probed = if answer.positions.is_some() { " probed" } else { "" };
        let message =
            format!("{name}[{at}] is {actual}, expected {expected} ({count} of {total}{probed} outputs differ)");
        let positions =
            differences.iter().take(KEPT_POSITIONS).map(|difference| answer.position(difference.0)).collect();
        let reading = reading.or(oracle.plan.is_empty().then_some(Reading::EmptyTensor));
        Judgement { positions, ..Judgement::failed(reading.map_or(Class::Wrong, unclear), Some(kind), message) }
    }
}

/// What the oracle expects at each position of `answer`.
fn expectations(oracle: &Oracle, answer: &Answer) -> Vec<Expected> {
    let (all, at) = (0..answer.values.len(), |nth| oracle.at(answer.position(nth)));
    let terms = oracle.plan.terms().saturating_mul(all.len() as i64);
    if terms > 1 << 20 { all.into_par_iter().map(at).collect() } else { all.map(at).collect() }
}

fn unclear(reading: Reading) -> Class {
    Class::Unclear { reading, refused: false }
}
