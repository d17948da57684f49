//! A window node in a graph, whose operands may have errors and alternatives of their own.

use super::{Call, Fair, Flow, Manner, Values};
use crate::expected::Expected;
use crate::geometry::{Plan, Reading, Rule, Window};
use crate::schema::Reduce;
use crate::window::{TRANSFORM_ROUNDINGS, WindowOracle};
use crate::{Attr, Case, DType, Operand};
use anyhow::{Error, Result, ensure};
use std::sync::{Arc, OnceLock};

/// What a sum gets besides its terms: the roundings of a product, a division, and a rounded reciprocal.
const LAST_ROUNDINGS: u32 = 6;

pub struct WindowNode {
    /// The node by itself.
    pub case: Case,
    pub plan: Result<Plan, Rule>,
    pub(super) operands: Vec<Flow>,
    pub(super) manner: Manner,
    oracle: OnceLock<Arc<WindowOracle>>,
}

impl Call<'_> {
    /// The outputs of this node, which is a pool or a convolution.
    pub fn window(&self) -> Result<Vec<Flow>> {
        let (case, operands) = self.window_case()?;
        let (dtype, windows) = (case.dtype, &mut *self.windows.borrow_mut());
        let other = self.setting.plan.filter(|(nth, _)| *nth == windows.len()).map(|(_, plan)| Ok(plan.clone()));
        let (plan, manner) = (other.unwrap_or_else(|| case.plan()), self.manner());
        let shape = plan.as_ref().map_or_else(|_| case.node_output(), |plan| plan.shape.clone());
        let node = Arc::new(WindowNode { case, plan, operands, manner, oracle: OnceLock::new() });
        windows.push(node.clone());
        let [for_one, for_all, for_index] = [(); 3].map(|()| node.clone());
        let values = self.values(dtype, shape.clone(), move |position| for_one.at(position))?;
        let values = Values { whole: Some(Box::new(move || for_all.all())), ..values };
        let indices = node.case.node.indices.then(|| self.values(DType::I64, shape, move |at| for_index.index_at(at)));
        [Ok(values)].into_iter().chain(indices).map(|values| Ok(values?.into())).collect()
    }

    fn window_case(&self) -> Result<(Case, Vec<Flow>)> {
        let (x, node) = (self.input(0)?, self.node.to_node().map_err(Error::msg)?);
        let mut case = Case { opset: self.opset, dtype: x.dtype, ..Case::new(node, x.shape.clone()) };
        let operands: Vec<Flow> = match case.op().schema().reduce {
            Reduce::Dot => [self.input(0)?, self.input(1)?].into_iter().chain(self.optional(2)).collect(),
            Reduce::Scatter => vec![x.clone(), self.input(1)?],
            _ => vec![x.clone()],
        };
        if case.op().schema().weighted() {
            ensure!(operands.iter().all(|one| one.dtype == x.dtype), "its inputs differ in element type");
            let operand = |nth: usize| operands.get(nth).map(|one| Operand::stored(one.shape.clone()));
            (case.node.weights, case.node.bias) = (operand(1), operand(2));
        } else if let Some(indices) = operands.get(1) {
            ensure!((indices.dtype, &indices.shape) == (DType::I64, &x.shape), "its indices do not fit its input");
            let shape = self.optional(2).map(|_| self.integers(2)).transpose()?;
            ensure!(shape.iter().all(|own| own.get(..2) == x.shape.get(..2)), "it changes the batch or the channels");
            shape
                .and_then(|own| own.get(2..).map(Vec::from))
                .into_iter()
                .for_each(|own| case.node.set(Attr::OutputShape, own));
        }
        Ok((case, operands))
    }
}

impl WindowNode {
    /// The node on the values that the oracle's own reading gives its operands. `None` if it is invalid.
    pub fn oracle(&self) -> Option<&Arc<WindowOracle>> {
        let plan = self.plan.as_ref().ok()?;
        let sources = || self.operands.iter().map(|operand| operand.source(self.manner.is_lazy)).collect();
        Some(self.oracle.get_or_init(|| WindowOracle::new(&self.case, plan.clone(), sources()).into()))
    }

    fn precision(&self) -> DType {
        self.manner.precision_of(self.case.dtype)
    }

    fn at(&self, position: i64) -> Fair {
        let Some(oracle) = self.oracle() else { return Fair::UNJUDGED };
        let window = &oracle.plan.window(position);
        match oracle.reduce {
            Reduce::Max => self.maximum(window),
            Reduce::Mean => self.mean(window, oracle.divisor(window)),
            Reduce::Norm => self.norm(window, oracle.at(position)),
            Reduce::Dot => self.finish_sum(self.dot(oracle, window), window.filter),
            // Its outputs are only computed all at once.
            Reduce::Scatter => Fair::UNJUDGED,
        }
    }

    fn all(&self) -> Option<Vec<Fair>> {
        let plan = self.plan.as_ref().ok()?;
        match self.case.op().schema().reduce {
            Reduce::Dot if self.manner.loss.is_none_or(|loss| !loss.applies_to(self)) => self.swept(plan),
            Reduce::Scatter => Some(self.scattered(plan)),
            _ => None,
        }
    }

    fn fold(&self, window: &Window, join: impl Fn(Fair, Fair) -> Fair) -> Option<Fair> {
        let mut all: Option<Fair> = None;
        window.for_each(|offset, _| {
            let x = self.operands[0].at(offset);
            all = Some(all.map_or(x, |all| join(all, x)));
        });
        all
    }

    /// Each comparison with a NaN may go either way, so any element can win, and so can the starting value.
    fn maximum(&self, window: &Window) -> Fair {
        let Some(most) = self.fold(window, Fair::max) else { return Fair::UNDEFINED };
        let any = || self.fold(window, Fair::or_any_of).unwrap_or(most).or(f64::NEG_INFINITY).or_clamped();
        if most.may_be_nan() { self.manner.allowing(Reading::Nan, most, most.or_any_of(any())) } else { most }
    }

    fn mean(&self, window: &Window, divisor: i64) -> Fair {
        let sum = self.fold(window, |sum, x| sum + x).unwrap_or(Fair::exactly(0.0)).within(self.precision());
        let mut mean = sum.through(|sum| sum / divisor as f64).inexact().after(LAST_ROUNDINGS);
        mean.magnitude /= divisor as f64;
        if divisor == 0 { Fair::UNDEFINED } else { mean }
    }

    /// A norm moves by no more than all of its elements together.
    fn norm(&self, window: &Window, own: Expected) -> Fair {
        let (mut error, mut reading, mut is_bounded) = (0.0, None, true);
        window.for_each(|offset, _| {
            let x = self.operands[0].at(offset).settled(self.precision());
            error += if x.is_finite() { x.high - x.low } else { 0.0 };
            reading = reading.or(x.reading);
            is_bounded &= x.is_finite() || !x.is_open() && (x.reading.is_none() || !self.manner.is_lenient);
        });
        let Expected::Value { value, tolerance, .. } = own else {
            return if own == Expected::Undefined { Fair::UNDEFINED } else { Fair::UNJUDGED };
        };
        let tolerance = tolerance * self.precision().unit_roundoff() / self.case.dtype.unit_roundoff();
        let norm = Fair::exactly(value).widened(tolerance + error).afresh().inexact().resting_on(reading);
        if is_bounded { norm } else { Fair::UNJUDGED }
    }

    /// The products of one output, added up.
    fn dot(&self, oracle: &WindowOracle, window: &Window) -> Fair {
        let mut sum = Fair::exactly(0.0);
        window.for_each(|offset, tap| sum = sum + self.product(self.operands[0].at(offset), self.operands[1].at(tap)));
        if oracle.has_special_weight_on_padding(window) {
            let own = if oracle.plan.axes[0].transposed { sum } else { sum * Fair::exactly(f64::NAN) };
            sum = self.manner.allowing(Reading::WeightOnPadding, own, own.or_any_of(sum).or(f64::NAN));
        }
        let loss = self.manner.loss.filter(|loss| loss.applies_to(self));
        loss.map_or(sum, |loss| sum + Fair::exactly(loss.of(self, &oracle.plan, window)))
    }

    fn product(&self, x: Fair, weight: Fair) -> Fair {
        match x * weight {
            product if weight.is_finite() => product,
            // These zeros may be a Pad's, which is padding once it is fused.
            product if x.value == 0.0 => self.manner.allowing(Reading::WeightOnPadding, product, product.or(0.0)),
            product if x.roundings > 0 => self.manner.allowing(Reading::Regrouped, product, product.or(f64::NAN)),
            product => product,
        }
    }

    /// Adds the bias.
    fn finish_sum(&self, mut sum: Fair, filter: i64) -> Fair {
        let transformed = self.manner.transforms.then(|| self.transformed_magnitude()).flatten();
        if let Some(magnitude) = transformed {
            sum.magnitude = sum.magnitude.max(magnitude);
            sum = sum.inexact().after(TRANSFORM_ROUNDINGS as u32);
        }
        self.operands.get(2).map_or(sum, |bias| sum + bias.at(filter)).after(LAST_ROUNDINGS)
    }

    fn transformed_magnitude(&self) -> Option<f64> {
        self.oracle()?.transformed_magnitude()
    }

    /// Every output of a convolution, if its input is finite and each weight has one value.
    fn swept(&self, plan: &Plan) -> Option<Vec<Fair>> {
        let (x, w): (Vec<Fair>, Vec<Fair>) = (self.operands[0].all().collect(), self.operands[1].all().collect());
        let is_plain = |weight: &Fair| weight.is_point() && weight.reading.is_none();
        if !x.iter().all(Fair::is_finite) || !w.iter().all(is_plain) || self.manner.transforms {
            return None;
        }
        // Each lane of an element is multiplied by the same lane of a weight.
        let of_input = |x: &Fair| {
            let has_reading = f64::from(u8::from(x.reading.is_some()));
            [x.value, x.magnitude, (x.low + x.high) / 2.0, (x.high - x.low) / 2.0, 1.0, has_reading]
        };
        let of_weight = |tap: i64| {
            let Fair { value, magnitude, .. } = w[tap as usize];
            (magnitude > 0.0).then_some([value, magnitude, value, value.abs(), 1.0, 1.0])
        };
        let add = |sums: &mut [f64; 6], x: [f64; 6], w: [f64; 6]| (0..6).for_each(|nth| sums[nth] += x[nth] * w[nth]);
        let sums = plan.sweep(&Vec::from_iter(x.iter().map(of_input)), [0.0; 6], of_weight, add);
        let worst = |all: &[Fair]| all.iter().fold(Fair::exactly(0.0), |worst, &one| worst.or_any_of(one));
        let (term, pixels, precision) = (worst(&x) * worst(&w), plan.pixels(), self.precision());
        let finish = |([value, magnitude, centre, radius, terms, readings], position): ([f64; 6], i64)| {
            let mut sum = term.after(terms as u32);
            (sum.value, sum.magnitude, sum.low, sum.high) = (value, magnitude, centre - radius, centre + radius);
            sum.reading.take_if(|_| readings == 0.0);
            self.finish_sum(sum, position / pixels % plan.filters).within(precision)
        };
        Some(sums.into_iter().zip(0..).map(finish).collect())
    }

    /// The indices that a MaxPool may give at `position`. `None` if they may be any.
    pub fn indices_of(&self, position: i64) -> Option<Vec<i64>> {
        let (oracle, mut elements) = (self.oracle()?, Vec::new());
        let element = |offset| (oracle.index_of(offset), self.operands[0].at(offset).settled(self.precision()));
        oracle.plan.window(position).for_each(|offset, _| elements.push(element(offset)));
        let most = elements.iter().map(|&(_, x)| x).reduce(Fair::max)?;
        if most.is_open() || self.manner.is_lenient && (most.may_be_nan() || !most.is_finite()) {
            return None;
        }
        let may_win = |x: &Fair| match most.value {
            value if value.is_nan() => x.may_be_nan(),
            value if value.is_infinite() => x.may_be(value),
            _ => x.high >= most.low,
        };
        Some(elements.into_iter().filter(|(_, x)| may_win(x)).map(|(index, _)| index).collect())
    }

    /// For a node that reads it. What a pool may do with special values is judged on the pool alone.
    fn index_at(&self, position: i64) -> Fair {
        let is_plain = |most: Fair| most.is_finite() && most.reading.is_none() && most.low > self.case.dtype.lowest();
        let indices = self.indices_of(position).filter(|_| is_plain(self.at(position))).unwrap_or_default();
        let own = self.oracle().and_then(|oracle| oracle.index_at(position));
        match (own, indices.iter().min().zip(indices.iter().max())) {
            (Some(own), Some((&low, &high))) => Fair::integer(own as f64, low as f64, high as f64),
            _ => Fair::UNJUDGED,
        }
    }

    /// Every output of a MaxUnpool. Those that depend on a choice which a MaxPool was free to make are not judged.
    fn scattered(&self, plan: &Plan) -> Vec<Fair> {
        let mut outputs: Vec<Option<Fair>> = vec![None; plan.outputs() as usize];
        for (x, index) in self.operands[0].all().zip(self.operands[1].all()) {
            let places = outputs.get_mut(index.low as usize..=index.high as usize);
            let Some(places) = places.filter(|_| index.is_finite() && index.low >= 0.0) else {
                return vec![Fair::UNJUDGED; outputs.len()];
            };
            let replace = |earlier: Fair| match earlier.value == x.value {
                _ if earlier.is_open() => earlier,
                true => x.or_any_of(earlier),
                false => self.manner.allowing(Reading::RepeatedIndex, x, x.or_any_of(earlier)),
            };
            match places {
                [place] => *place = Some(place.map_or(x, replace)),
                _ => places.fill(Some(Fair::UNJUDGED)),
            }
        }
        outputs.into_iter().map(|output| output.unwrap_or(Fair::exactly(0.0))).collect()
    }
}
