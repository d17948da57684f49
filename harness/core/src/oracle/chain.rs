//! What the neighbours do to the node's input and to each of its outputs.
//!
//! An optimiser may fold their constants into the weights, in any order. So nothing is rounded in between, and the error
//! is bounded by the magnitudes of all the terms, as for one long sum.

use super::elementwise::Step;
use super::value::gamma;
use super::{Expected, Oracle, Plan, Window, scatter};
use crate::data::Source;
use crate::neighbour::{Fill, Kind, Neighbour};
use crate::schema::Reduce;
use crate::{Case, DType, Op, unravel, volume};

/// The roundings allowed to one neighbour. BatchNormalization needs the most: a root, a division and four more steps.
const ROUNDINGS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Chain {
    after: Vec<Step>,
    /// The shape and the elements of a graph output before the node.
    intermediate: Option<(Vec<i64>, Source)>,
    /// A Relu or a Clip before the node gets a NaN, or a Clip with a bound left out gets an infinity.
    meets_special: bool,
    /// How many neighbours can round.
    arithmetic: usize,
    /// Every constant and every element of the model's input is an integer.
    integral: bool,
    /// Bounds the magnitudes that went into any input of the node. 0 if nothing was computed before it.
    floor: f64,
    indices: bool,
    /// A Pad's zeros meet a weight that is not finite. Fused, they are padding, on which the text is unclear.
    pads_meet_special: bool,
    /// The outputs that a tie in the MaxPool before leaves open.
    pub ties: Vec<i64>,
}

impl Chain {
    /// Also returns the node's operands. `sources` has one for each of [`Case::tensors`].
    pub fn new(case: &Case, mut sources: Vec<Source>) -> (Self, Vec<Source>) {
        let integral = !sources.iter().any(|source| source.any(|value| value.fract() != 0.0));
        let constants = &mut sources.split_off(case.operands().len()).into_iter();
        let mut steps: Vec<Step> =
            case.neighbours().enumerate().map(|(nth, one)| Step::new(case, nth, one, constants)).collect();
        let after = steps.split_off(case.before.len());
        let mut chain =
            Self { after, integral, indices: case.node.indices, floor: sources[0].largest(), ..Self::default() };
        for (nth, step) in steps.iter().enumerate() {
            sources[0] = chain.before(case, nth, step, &sources[0]);
        }
        if let Some(pool) = case.feeder() {
            (sources, chain.ties) = scatter::pooled(&pool, sources.remove(0));
        }
        chain.floor = if case.before.iter().any(Neighbour::is_arithmetic) { chain.floor } else { 0.0 };
        let special = case.node.weights.is_some() && sources[1].any(|weight| !weight.is_finite());
        chain.pads_meet_special = special && !case.before.is_empty();
        chain.arithmetic = case.neighbours().filter(|neighbour| neighbour.is_arithmetic()).count();
        (chain, sources)
    }

    /// What neighbour `nth`, which is before the node, makes of `x`.
    fn before(&mut self, case: &Case, nth: usize, step: &Step, x: &Source) -> Source {
        let (input, output) = (case.shape_before(nth), case.shape_before(nth + 1));
        let result = match &step.neighbour {
            Neighbour::MaxPool { .. } => return x.clone(),
            Neighbour::Output => return self.intermediate.insert((input, x.clone())).1.clone(),
            Neighbour::Pad { pads, fill } => pad(x, &input, &output, pads, *fill, case.node_type()),
            neighbour => {
                self.meets_special |= matches!(neighbour.kind(), Kind::Relu | Kind::Clip) && x.any(f64::is_nan);
                // The text makes such a bound the highest or lowest finite value, and runtimes differ on it.
                let is_open = matches!(neighbour, Neighbour::Clip { min, max } if min.is_none() || max.is_none());
                self.meets_special |= is_open && x.any(f64::is_infinite);
                let floor = self.floor;
                let element = |position: i64| {
                    let coordinates = unravel(position, &output).into_iter().zip(&input);
                    let offset = coordinates.fold(0, |offset, (at, extent)| offset * extent + at % extent);
                    let effect = step.apply(x.at(offset), &output, position);
                    self.floor = self.floor.max(floor * effect.gain + effect.spread);
                    self.integral &= effect.integral;
                    effect.value
                };
                Source::Stored((0..volume(&output)).map(element).collect())
            }
        };
        self.floor = self.floor.max(result.largest());
        self.integral &= !result.any(|value| value.fract() != 0.0);
        result
    }

    /// Whether the constants after the node broadcast to an output of `shape`.
    pub fn fits(&self, shape: &[i64]) -> bool {
        self.after.iter().all(|step| step.fits(shape))
    }

    pub fn is_idle(&self) -> bool {
        self.after.is_empty() && self.arithmetic == 0 && !self.pads_meet_special && !self.meets_special
    }

    /// The most by which the neighbours after the node can multiply an error.
    pub fn gain(&self) -> f64 {
        self.after.iter().map(Step::gain).product()
    }

    /// The model's output at `position`, where the node's is `own`.
    pub fn finish(&self, oracle: &Oracle, position: i64, own: Expected) -> Expected {
        let Expected::Value { mut value, mut tolerance, reading } = own else { return own };
        let (dtype, shape, window) = (oracle.dtype, &oracle.plan.shape, oracle.plan.window(position));
        let mut magnitude = self.magnitude(oracle, &window).max(value.abs());
        let (mut exact, mut peak) = (self.integral && tolerance == 0.0, magnitude.max(self.floor));
        // Nothing says what Relu and Clip do with NaN, and folding a constant may turn an infinity into one.
        if !value.is_finite() || reading.is_some() || self.meets_special {
            return Expected::Unjudged;
        }
        for step in &self.after {
            let effect = step.apply(value, shape, position);
            (value, tolerance) = (effect.value, tolerance * effect.gain);
            magnitude = (magnitude * effect.gain + effect.spread).max(value.abs());
            (exact, peak) = (exact && effect.integral && value.fract() == 0.0, peak.max(magnitude));
        }
        let u = dtype.unit_roundoff();
        if self.arithmetic > 0 && !(exact && peak * u <= 1.0) {
            let n = (window.len() as usize + ROUNDINGS * self.arithmetic) as f64;
            // Rounded inputs may tie where exact ones do not, which moves an index.
            let movable = self.indices && self.floor > 0.0;
            if n * u >= 0.5 || !value.is_finite() || peak.is_nan() || peak * 2.0 > dtype.highest() || movable {
                return Expected::Unjudged;
            }
            let sides = if dtype == DType::F64 { 2.0 } else { 1.0 };
            tolerance += sides * gamma(n * u) * magnitude + dtype.ulp(value) + n * dtype.min_normal();
        }
        Expected::Value { value: dtype.round(value), tolerance, reading }
    }

    /// Bounds what the node adds up for one output.
    fn magnitude(&self, oracle: &Oracle, window: &Window) -> f64 {
        let (sources, mut sum) = (&oracle.sources, 0.0);
        let x = |offset| sources[0].at(offset).abs().max(self.floor);
        match oracle.reduce {
            Reduce::Dot => {
                window.for_each(|offset, tap| sum += x(offset) * sources[1].at(tap).abs());
                sum + sources.get(2).map_or(0.0, |bias| bias.at(window.filter).abs())
            }
            Reduce::Mean => {
                window.for_each(|offset, _| sum += x(offset));
                sum / oracle.divisor(window).max(1) as f64
            }
            Reduce::Norm => self.floor * window.len() as f64,
            Reduce::Max | Reduce::Scatter => self.floor,
        }
    }
}

impl Oracle {
    /// The oracle of the intermediate output of `case`, which is this oracle's own.
    pub fn of_intermediate(&self, case: &Case) -> Option<Self> {
        let mut chain = Chain { indices: false, ..self.chain.clone() };
        if let Some((shape, source)) = chain.intermediate.take() {
            // A window of one element passes its input on.
            let copy = Case { dtype: self.dtype, x: shape, ..Case::plain(Op::MaxPool, self.plan.axes.len()) };
            chain.after.clear();
            return Some(Self { chain, ..Self::of_node(&copy, copy.plan().ok()?, vec![source]) });
        }
        let count = case.after.iter().position(|neighbour| *neighbour == Neighbour::Output)?;
        chain.after.truncate(count);
        let plan = Plan { shape: case.shape_after(count, &case.node_output()), ..self.plan.clone() };
        Some(Self { chain, plan, quantiser: None, output_type: self.dtype, ..self.clone() })
    }
}

fn pad(x: &Source, input: &[i64], output: &[i64], pads: &[i64], fill: Fill, dtype: DType) -> Source {
    let element = |offset: i64| {
        let mut from = offset / volume(&output[2..]);
        for ((at, begin), &size) in unravel(offset, &output[2..]).into_iter().zip(pads).zip(&input[2..]) {
            let at = match (at - begin, fill) {
                (at, _) if (0..size).contains(&at) => at,
                (at, Fill::Edge) => at.clamp(0, size - 1),
                (at, Fill::Reflect) => size - 1 - (size - 1 - at.abs()).abs(),
                (_, Fill::Constant(value)) => return value.map_or(0.0, |value| dtype.round(value.get())),
            };
            from = from * size + at;
        }
        x.at(from)
    };
    Source::Stored((0..volume(output)).map(element).collect())
}
