//! What an operator is, and what it gets to compute one node with.

use super::{Fair, Flow, Loss, Setting, Values, WindowNode};
use crate::case::{MAX_ELEMENTS, MAX_RANK};
use crate::geometry::Reading;
use crate::proto::{Attribute, Node};
use crate::{DType, abridge, volume};
use anyhow::{Context, Result, ensure};
use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

/// The roundings allowed to an arithmetic node. BatchNormalization needs the most: a root, a division and four more steps.
const ROUNDINGS: u32 = 8;
/// The opset of the operators that others are made of: it has every form of quantisation.
const INNER_OPSET: i64 = 21;

/// All that convict knows of an operator.
pub struct Operator {
    pub name: &'static str,
    /// Empty for ONNX's own.
    pub domain: &'static str,
    /// The first opset in which it has this form.
    pub since: i64,
    pub inputs: RangeInclusive<usize>,
    /// Each with its type, such as [`Attribute::INT`].
    pub attributes: &'static [(&'static str, i32)],
    /// The type, the shape and the elements of each output.
    pub compute: fn(&Call) -> Result<Vec<Flow>>,
    /// The same for an exported script: a numpy function of this name, on float64.
    pub python: &'static str,
    /// For an activation: the arguments after its input that networks are generated with, as a one-line case writes
    /// them. `CHANNELS` stands for a shape with one element for each channel. A shrink tries the first.
    pub samples: &'static [&'static str],
    /// The float operator that a quantiser replaces by this one.
    pub quantises: Option<&'static str>,
}

impl Operator {
    pub const PLAIN: Self = Self {
        name: "",
        domain: "",
        since: 6,
        inputs: 1..=1,
        attributes: &[],
        compute: |_| Ok(vec![]),
        python: "",
        samples: &[],
        quantises: None,
    };

    pub fn is_of(&self, node: &Node) -> bool {
        self.name == node.op_type
            && if self.domain.is_empty() { node.is_standard() } else { self.domain == node.domain }
    }

    /// Its name, after its domain if it has one.
    pub fn full_name(&self) -> String {
        if self.domain.is_empty() { self.name.into() } else { format!("{}.{}", self.domain, self.name) }
    }
}

/// What a backend is taken to do.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// It may take any alternative that a reading lists.
    pub is_lenient: bool,
    /// It may compute floats in this type.
    pub precision: Option<DType>,
    /// Its convolutions may use Winograd or FFT.
    pub transforms: bool,
    pub loss: Option<Loss>,
    /// It may round any tie either way, which no reading allows.
    pub moves_ties: bool,
    /// Each quantised tensor may be a step off, as where a rounding is left out, repeated or turned into a truncation.
    pub strays: bool,
    /// The tensors are too large to keep, so only the elements that are asked for are computed.
    pub is_lazy: bool,
}

impl Manner {
    /// `own`, which rests on `reading`, or if the manner is lenient the `wider` one.
    pub fn allowing(self, reading: Reading, own: Fair, wider: Fair) -> Fair {
        if self.is_lenient { wider } else { own }.resting_on(Some(reading))
    }

    /// The type whose rounding a tensor of `dtype` may have had.
    pub fn precision_of(self, dtype: DType) -> DType {
        self.precision.filter(|_| dtype.is_float()).unwrap_or(dtype)
    }
}

pub struct Call<'a> {
    pub node: &'a Node,
    pub inputs: Vec<Option<Flow>>,
    pub opset: i64,
    pub(super) setting: &'a Setting<'a>,
    pub(super) windows: &'a RefCell<Vec<Arc<WindowNode>>>,
}

impl Call<'_> {
    pub(super) fn run(&self) -> Result<Vec<Flow>> {
        let operator = self.setting.operators.iter().find(|operator| operator.is_of(self.node));
        let operator = operator.context("convict has no oracle for it")?;
        ensure!(self.opset >= operator.since, "convict knows it from opset {}", operator.since);
        ensure!(operator.inputs.contains(&self.inputs.len()), "it cannot have {} inputs", self.inputs.len());
        for Attribute { name, r#type, .. } in &self.node.attribute {
            let is_known = operator.attributes.contains(&(name, *r#type));
            ensure!(is_known, "convict has no oracle for its attribute `{}`", abridge(name, 60));
        }
        (operator.compute)(self)
    }

    /// Whether it is one of the nodes that another operator is made of.
    pub fn is_inner(&self) -> bool {
        self.node.output.is_empty()
    }

    pub fn manner(&self) -> Manner {
        self.setting.manner
    }

    pub fn optional(&self, nth: usize) -> Option<Flow> {
        self.inputs.get(nth)?.clone()
    }

    pub fn input(&self, nth: usize) -> Result<Flow> {
        self.optional(nth).with_context(|| format!("it lacks input {nth}"))
    }

    /// An input that must be a float of the same type as the first.
    pub fn float_input(&self, nth: usize) -> Result<Flow> {
        let (input, first) = (self.input(nth)?, self.input(0)?.dtype);
        ensure!(first.is_float(), "convict knows it for floats, and not for {first}");
        ensure!(input.dtype == first, "its inputs differ in element type");
        Ok(input)
    }

    /// An int64 input that decides a shape.
    pub fn integers(&self, nth: usize) -> Result<Vec<i64>> {
        let input = self.input(nth)?;
        let is_list = input.dtype == DType::I64 && input.shape.len() == 1 && input.len() <= 2 * MAX_RANK as i64;
        let is_plain = |fair: Fair| fair.is_point() && fair.value.abs() <= MAX_ELEMENTS as f64;
        ensure!(is_list && input.all().all(is_plain), "input {nth} is no short list of int64");
        Ok(input.all().map(|fair| fair.value as i64).collect())
    }

    pub fn float(&self, attribute: &str, default: f32) -> f64 {
        self.node.find(attribute).map_or(default, |own| own.f.unwrap_or(0.0)).into()
    }

    /// `axis` of a tensor of `rank` axes, where a negative one counts from the end.
    pub fn axis(&self, axis: i64, rank: usize) -> Result<usize> {
        let least = if self.opset >= 11 { -(rank as i64) } else { 0 };
        ensure!((least..rank as i64).contains(&axis), "a tensor of {rank} axes has no axis {axis}");
        Ok(axis.rem_euclid(rank as i64) as usize)
    }

    /// A tensor that this node writes.
    pub fn values(
        &self,
        dtype: DType,
        shape: Vec<i64>,
        element: impl Fn(i64) -> Fair + Send + Sync + 'static,
    ) -> Result<Values> {
        ensure!(shape.len() <= MAX_RANK && volume(&shape) <= MAX_ELEMENTS, "its output is too large");
        let (manner, precision) = (self.manner(), self.manner().precision_of(dtype));
        let values = Values::new(dtype, shape, move |position| element(position).within(precision));
        Ok(Values { stored: (!manner.is_lazy).then(OnceLock::new), ..values })
    }

    /// Its only output.
    pub fn output(
        &self,
        dtype: DType,
        shape: Vec<i64>,
        element: impl Fn(i64) -> Fair + Send + Sync + 'static,
    ) -> Result<Vec<Flow>> {
        Ok(vec![self.values(dtype, shape, element)?.into()])
    }

    /// `function` of each element of its float input.
    pub fn map(&self, function: impl Fn(Fair) -> Fair + Send + Sync + 'static) -> Result<Vec<Flow>> {
        let x = self.float_input(0)?;
        self.output(x.dtype, x.shape.clone(), move |position| function(x.at(position)))
    }

    /// `function` of its two float inputs, which are broadcast to each other.
    pub fn arithmetic(&self, function: impl Fn(Fair, Fair) -> Fair + Send + Sync + 'static) -> Result<Vec<Flow>> {
        self.combine([self.float_input(0)?, self.float_input(1)?], move |a, b| Self::folded(function(a, b)))
    }

    /// `function` of the elements of two tensors, which are broadcast to one shape.
    pub fn combine(
        &self,
        [a, b]: [Flow; 2],
        function: impl Fn(Fair, Fair) -> Fair + Send + Sync + 'static,
    ) -> Result<Vec<Flow>> {
        let (longer, shorter) = if a.shape.len() < b.shape.len() { (&b, &a) } else { (&a, &b) };
        let mut shape = longer.shape.clone();
        let pairs = shape.iter_mut().rev().zip(shorter.shape.iter().rev());
        pairs.filter(|(extent, _)| **extent == 1).for_each(|(extent, other)| *extent = *other);
        let (a, b) = (a.broadcast(&shape)?, b.broadcast(&shape)?);
        self.output(a.dtype, shape, move |position| function(a.at(position), b.at(position)))
    }

    /// With the roundings that an optimiser may add, when it folds an arithmetic node into another.
    pub fn folded(result: Fair) -> Fair {
        result.after(ROUNDINGS)
    }

    /// A function whose accuracy the specification leaves open, and which is monotonic. It may be off by `error`.
    pub fn approximate(&self, error: f64, function: fn(f64) -> f64) -> Result<Vec<Flow>> {
        let precision = self.manner().precision_of(self.input(0)?.dtype);
        let error = error + f64::from(ROUNDINGS) * precision.unit_roundoff();
        self.map(move |x| x.settled(precision).through(function).widened(error).afresh().inexact())
    }

    /// The output of one of ONNX's own operators, for an operator that is made of those.
    pub fn apply(&self, op: &str, inputs: &[Option<Flow>], attributes: Vec<Attribute>) -> Result<Flow> {
        let node = &Node { op_type: op.into(), attribute: attributes, ..Node::default() };
        let call = Call { node, inputs: inputs.into(), opset: self.opset.max(INNER_OPSET), ..*self };
        Ok(call.run()?.remove(0))
    }

    /// Its attributes but for these.
    pub fn attributes_but(&self, names: &[&str]) -> Vec<Attribute> {
        self.node.attribute.iter().filter(|one| !names.contains(&&*one.name)).cloned().collect()
    }
}
