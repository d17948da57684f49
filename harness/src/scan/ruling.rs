//! What the oracle says of a backend's run of a cut.

use super::Gap;
use super::cut::{Cut, distances};
use super::network::{Network, slides_a_window};
use super::trace::Trace;
use super::values::{self, declaration, elements};
use crate::explain::{STRAY_STEPS, UNEVEN_TIE};
use crate::judge::{Class, Subject, Verdict};
use crate::run::{Observed, Target};
use crate::signature::Failure;
use anyhow::{Result, bail, ensure};
use convict_backends::Ran;
use convict_core::onnx::proto::{Graph, INT64, Tensor, ValueInfo};
use convict_core::oracle::{Oracle, Plan, Reading};
use convict_core::random::mix;
use convict_core::{Answer, Case, Dynamic, Op, Outcome, abridge, onnx, probes, volume};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Sound quantised networks differ from their reference by up to this much.
pub const SOUND: f64 = 0.03;
/// A cut with so few terms is judged at every output. So is a larger one that cannot be probed, up to the second number.
const CHEAP_WORK: i64 = 1 << 16;
const MOST_WORK: i64 = 1 << 25;
/// The terms that the probes of one output may take, and how many there are at least and at most.
const PROBED_TERMS: i64 = 1 << 19;
const PROBES: [i64; 2] = [128, 4096];
/// The oracle stands in for the reference up to so many terms and elements.
const STAND_IN: [i64; 2] = [1 << 30, 1 << 23];
/// An outline keeps the elements of a tensor this small, which may be a setting.
const SMALL: i64 = 1024;

#[derive(Clone)]
pub struct Ruling {
    pub observed: Observed,
    pub failure: Option<Failure>,
    /// Quantised values were rounded the other way, and nothing else is off.
    pub is_slight: bool,
}

fn case_of(graph: &Graph, inputs: &[Tensor], network: &Network) -> Result<Case> {
    Ok(onnx::cut_from(graph, inputs, network.opset()).map_err(|error| Gap(format!("{error:#}")))?)
}

/// See [`Trace::outline`].
pub fn outline(trace: &mut Trace, nth: usize) -> Result<Case> {
    let (network, member) = (trace.network, &trace.network.members[nth]);
    let output = member.writes().map(|name| ValueInfo { name: name.clone(), r#type: None }).collect();
    let mut graph = Graph { node: vec![member.node.clone()], output, ..Graph::default() };
    for name in BTreeSet::from_iter(&member.reads) {
        let header = trace.header(name)?;
        ensure!(volume(&header.dims) > 0, Gap(format!("its input `{}` is empty", abridge(name, 80))));
        if volume(&header.dims) <= SMALL || header.data_type == INT64 || header.layout().is_none() {
            graph.initializer.push(Arc::unwrap_or_clone(trace.value(name)?));
        } else {
            graph.input.push(declaration(&header, Dynamic::None));
        }
    }
    case_of(&graph, &[], network)
}

pub fn valid(case: Case) -> Result<Case> {
    case.plan().map_err(|rule| Gap(format!("it is invalid: {rule}")))?;
    Ok(case)
}

fn plans(case: &Case) -> Vec<Plan> {
    case.windows().iter().filter_map(|window| window.plan().ok()).collect()
}

fn work(case: &Case) -> i64 {
    plans(case).iter().map(Plan::work).fold(0, i64::saturating_add)
}

/// The oracle's outputs for `cut`, if it knows the nodes and can afford them.
pub fn expected(cut: &Cut, network: &Network) -> Option<Vec<Tensor>> {
    let case = case_of(&cut.graph, &cut.inputs, network).ok()?;
    let is_small = work(&case) <= STAND_IN[0] && case.shapes().iter().all(|(.., own)| volume(own) <= STAND_IN[1]);
    let one = |(oracle, info): (&Oracle, &ValueInfo)| {
        let (name, data_type, dims) = (info.name.clone(), oracle.output_type.onnx(), oracle.shape.clone());
        values::filled(&Tensor { name, data_type, dims, ..Tensor::default() }, |at| {
            oracle.at(at).value().unwrap_or(0.0)
        })
    };
    is_small.then(|| Oracle::new(&case).ok())??.of_each_output().iter().zip(&cut.graph.output).map(one).collect()
}

/// `case` for judging, and at how many outputs. `None` stands for all.
fn subject(case: Case) -> Result<(Subject, Option<usize>)> {
    let terms = plans(&case).iter().map(Plan::terms).fold(1, i64::saturating_mul).max(1);
    let scatters = case.windows().iter().any(|window| window.op() == Op::MaxUnpool);
    let is_tiny = work(&case) <= CHEAP_WORK && case.shapes().iter().all(|(.., own)| volume(own) <= CHEAP_WORK);
    let can_probe = !scatters && (case.windows().len() == 1 || terms <= MOST_WORK / PROBES[0]);
    match () {
        () if can_probe && !is_tiny => {
            Ok((Subject::probed(case), Some((PROBED_TERMS / terms).clamp(PROBES[0], PROBES[1]) as usize)))
        }
        () if work(&case) <= MOST_WORK => Ok((Subject::new(case), None)),
        () => bail!(Gap("it is too large for the oracle".into())),
    }
}

/// Half of them are where `actual` is farthest from the reference. Of the rest, every other one lies on an edge.
/// The farthest come first, so that a misreading which does not fit is soon given up.
fn positions(count: usize, actual: &[f64], reference: &Tensor) -> Vec<i64> {
    let gaps = actual.iter().zip(elements(reference)).map(|(&own, right)| values::gap(own, right));
    let mut gaps = Vec::from_iter(gaps.zip(0..).filter(|&(gap, _)| gap > 0.0));
    if gaps.len() > count / 2 {
        gaps.select_nth_unstable_by(count / 2, |a, b| b.0.total_cmp(&a.0));
    }
    gaps.truncate(count / 2);
    gaps.sort_by(|a, b| b.0.total_cmp(&a.0));
    let random = |nth: u64| {
        let coordinate = |(axis, &extent): (usize, &i64)| match mix(nth, axis as u64) {
            bits if nth.is_multiple_of(2) && axis > 1 && bits >> 62 != 0 => (extent - 1) * (bits & 1) as i64,
            bits => (bits % extent.max(1) as u64) as i64,
        };
        reference.dims.iter().enumerate().fold(0, |offset, axis| offset * axis.1 + coordinate(axis))
    };
    gaps.into_iter().map(|(_, at)| at).chain((0..count as u64 / 2).map(random)).collect()
}

fn answer(subject: &Subject, probes: Option<usize>, actual: &Tensor, reference: &Tensor) -> Answer {
    let (values, shape) = (elements(actual), actual.dims.clone());
    let Some(count) = probes.filter(|&count| count < values.len()) else {
        return Answer { shape, values, ..Answer::default() };
    };
    let boundaries = subject.oracle.iter().flat_map(|oracle| probes::positions(&subject.case, &oracle.node.plan));
    let (mut positions, mut seen) = (positions(count, &values, reference), BTreeSet::new());
    positions.extend(boundaries);
    positions.retain(|&at| (0..values.len() as i64).contains(&at) && seen.insert(at));
    let values = positions.iter().map(|&at| values[at as usize]).collect();
    Answer { shape, values, positions: Some(positions), ..Answer::default() }
}

impl Ruling {
    pub fn of(subject: Subject, outcome: Outcome, target: &Target) -> Self {
        let judgement = subject.judge(&outcome, target.tolerance());
        Self::from_observed(Observed::new(Arc::new(subject).into(), outcome, judgement), target)
    }

    pub fn from_observed(observed: Observed, target: &Target) -> Self {
        Self { failure: Failure::of(&observed, target), observed, is_slight: false }
    }

    pub fn verdict(&self) -> Verdict {
        self.observed.judgement.verdict
    }

    /// The worst over the outputs of `cut`. It is a [`Gap`] if the oracle cannot judge that.
    pub fn on(cut: &Cut, ran: &Ran, network: &Network, target: &Target) -> Result<Self> {
        let outputs = match ran {
            Ok(outputs) => outputs,
            Err(failure) => {
                let case = valid(case_of(&cut.graph, &cut.inputs, network)?)?;
                return Ok(Self::of(Subject::probed(case), failure.clone(), target));
            }
        };
        let mut each = Vec::from_iter(distances(network, &cut.reference, outputs).into_iter().zip(outputs).enumerate());
        each.sort_by(|(_, (a, _)), (_, (b, _))| b.total_cmp(a));
        // Several layers take the oracle seconds, so only the farthest output is judged then.
        let is_deep = cut.graph.node.iter().filter(|node| slides_a_window(node)).count() > 1;
        let (mut graph, mut rulings) = (cut.graph.clone(), Vec::new());
        for (nth, (distance, actual)) in each.into_iter().take(if is_deep { 1 } else { usize::MAX }) {
            graph.output = [&cut.graph.output[nth..], &cut.graph.output[..nth]].concat();
            let (subject, probes) = subject(valid(case_of(&graph, &cut.inputs, network)?)?)?;
            let outcome = Outcome::Answered(vec![answer(&subject, probes, actual, &cut.reference[nth])]);
            rulings.push(Self::of(subject, outcome, target).excusing_steps(is_deep || distance <= SOUND));
        }
        let worst = rulings.into_iter().min_by_key(|own| (own.verdict(), own.is_slight));
        Ok(worst.ok_or(Gap("it has no output that convict can read".into()))?)
    }

    /// A fused kernel rounds once where the graph rounds twice. In a user's model that is no bug.
    fn excusing_steps(mut self, may_be_rounding: bool) -> Self {
        let Some(symptom) = self.failure.as_ref().map(|failure| &failure.symptom) else { return self };
        let step = [STRAY_STEPS, UNEVEN_TIE].into_iter().find(|one| symptom.has_misreading(one) && may_be_rounding);
        self.is_slight = step.is_some() || symptom.reading == Some(Reading::Tie);
        if let Some(step) = step {
            let judgement = &mut self.observed.judgement;
            let class = Class::Unclear { reading: Reading::Tie, refused: false };
            (judgement.verdict, judgement.class) = (class.verdict(), Some(class));
            judgement.message += &format!(": {step}");
        }
        self
    }
}
