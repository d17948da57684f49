//! The elements of a case's tensors. A recipe gives any single element on demand, so a tensor of any size is a few bytes.
//!
//! Stored cases name recipes: the values that a recipe gives must never change.

use crate::backward::INCOMING;
use crate::geometry::Plan;
use crate::quantisation::{Bias, Quantiser};
use crate::random::mix;
use crate::recipe::Literal;
use crate::schema::{Form, Reduce};
use crate::tensor::{Role, Tensor};
use crate::{Case, DType, Data, Op, Recipe, probes, unravel, volume};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The elements of one tensor, by row-major offset.
#[derive(Clone)]
pub enum Source {
    Stored(Arc<[f64]>),
    Computed(Formula),
    /// Zero where there is no entry.
    Sparse(BTreeMap<i64, f64>),
    /// What other nodes compute, with its length.
    Derived(Arc<dyn Fn(i64) -> f64 + Send + Sync>, i64),
}

/// Tensors up to this many elements are computed once and kept.
const STORED: i64 = 1 << 20;
/// A larger tensor of a network is a real model's, of which only a few elements are read.
const COPIED: i64 = 1 << 16;
/// The largest magnitude in the gradient that a backward pass is given.
const INCOMING_BOUND: u64 = 7;

impl Source {
    /// A source for each of [`Case::tensors`].
    pub fn all(case: &Case) -> Vec<Self> {
        case.tensors().iter().enumerate().map(|(slot, tensor)| Self::of_tensor(case, slot, tensor)).collect()
    }

    /// The source of tensor `slot` of [`Case::model_tensors`].
    pub fn of(case: &Case, slot: usize) -> Self {
        let tensor = &case.tensors().into_iter().nth(slot).unwrap_or_else(|| case.model_tensors().swap_remove(slot));
        Self::of_tensor(case, slot, tensor)
    }

    /// As [`Self::of`], for a caller that has the `tensor` at hand.
    pub fn of_tensor(case: &Case, slot: usize, tensor: &Tensor) -> Self {
        let (recipe, seed) = match (&tensor.role, &case.data) {
            (Role::Setting(elements), _) => return Self::Stored(elements[..].into()),
            (Role::Given(filling), _) if tensor.elements() > COPIED => {
                let (filling, dtype) = (filling.clone(), tensor.dtype);
                return Self::Derived(Arc::new(move |at| dtype.round(filling.at(at))), tensor.elements());
            }
            (Role::Given(filling), _) => {
                return Self::Stored((0..tensor.elements()).map(|at| tensor.dtype.round(filling.at(at))).collect());
            }
            (_, Data::Literal(literal)) => return Self::Stored(literal.0[slot].clone()),
            (_, Data::Recipe(recipe, seed)) => (*recipe, *seed),
        };
        let choices: &[f64] = match tensor.role {
            Role::Operand | Role::Setting(_) | Role::Given(_) => &[],
            Role::Indices => return Self::Stored(made_up_indices(case, seed).into()),
            Role::Factor => &[2.0, -3.0, 3.0, -2.0, -1.0],
            Role::Offset => &[5.0, -7.0, 3.0, 9.0, -4.0, 1.0],
            Role::Variance => &[4.0, 0.25, 1.0, 2.0],
        };
        if !choices.is_empty() {
            let choice = |at: u64| if seed == 0 { at } else { mix(mix(seed.into(), slot as u64), at) };
            return Self::Stored(
                (0..tensor.elements() as u64).map(|at| choices[choice(at) as usize % choices.len()]).collect(),
            );
        }
        let formula = Formula::new(case, recipe, seed, slot, tensor);
        if recipe == Recipe::Sparse && slot == 0 {
            let marks = Plan::new(case).map(|plan| probes::marks(case, &plan)).unwrap_or_default();
            // The marks are placed in the node's input, and a Pad before it makes the model's input shorter.
            Self::Sparse(
                marks
                    .into_iter()
                    .filter(|&offset| offset < formula.len)
                    .map(|offset| (offset, formula.at(offset)))
                    .collect(),
            )
        } else if formula.len <= STORED {
            Self::Stored((0..formula.len).map(|offset| formula.at(offset)).collect())
        } else {
            Self::Computed(formula)
        }
    }

    #[inline(always)]
    pub fn at(&self, offset: i64) -> f64 {
        match self {
            Self::Stored(values) => values[offset as usize],
            Self::Computed(formula) => formula.at(offset),
            Self::Sparse(marks) => marks.get(&offset).copied().unwrap_or(0.0),
            Self::Derived(element, _) => element(offset),
        }
    }

    /// Whether some element satisfies `test`. A computed tensor answers from its first 4,096.
    pub fn any(&self, test: impl Fn(f64) -> bool) -> bool {
        match self {
            Self::Stored(values) => values.iter().any(|&value| test(value)),
            Self::Computed(formula) => (0..4096).any(|offset| test(formula.at(offset))),
            Self::Sparse(marks) => marks.values().any(|&value| test(value)) || test(0.0),
            Self::Derived(element, len) => (0..4096.min(*len)).any(|offset| test(element(offset))),
        }
    }

    /// The largest magnitude, in which NaN counts as infinite.
    pub fn largest(&self) -> f64 {
        let largest = std::cell::Cell::new(0.0f64);
        self.any(|value| {
            largest.set(largest.get().max(if value.is_nan() { f64::INFINITY } else { value.abs() }));
            false
        });
        largest.get()
    }

    pub fn encode(&self, dtype: DType, len: i64) -> Vec<u8> {
        if let Self::Stored(values) = self {
            return dtype.encode(values);
        }
        let mut bytes = vec![0; len as usize * dtype.bytes()];
        (0..len).for_each(|offset| dtype.write(&mut bytes, offset as usize, self.at(offset)));
        bytes
    }
}

/// A recipe applied to one tensor.
#[derive(Clone)]
pub struct Formula {
    pub recipe: Recipe,
    pub seed: u32,
    /// The stream of random numbers.
    pub key: u64,
    /// The largest magnitude of an ordinary element.
    pub bound: u64,
    pub len: i64,
    dtype: DType,
    placement: Option<Placement>,
}

/// Where the ordinary elements of a quantised operand lie.
///
/// Without VNNI, x86 kernels add pairs of products in 16 bits and saturate. So the signed factor stays within ±64. With
/// an int8 input oneDNN halves the weights instead, so those are even.
#[derive(Clone, Copy)]
struct Placement {
    centre: f64,
    step: f64,
}

impl Placement {
    fn of(case: &Case, tensor: &Tensor) -> Option<Self> {
        let quantisation = case.quantisation.as_ref()?;
        // Under a negative scale, positive data would otherwise give nothing but outputs that saturate.
        let sign: f64 =
            quantisation.quantisers().filter(|&(name, _)| name != "b").map(|(_, one)| one.scale(0).signum()).product();
        let (quantiser, is_signed_factor, step) = match &*tensor.name {
            "x" => (&quantisation.x, case.op() == Op::ConvInteger, 1.0),
            "w" => (quantisation.w.as_ref()?, true, sign * if case.dtype == DType::I8 { 2.0 } else { 1.0 }),
            // A runtime may round a float bias to the scale of the sum, which must lose nothing.
            _ if quantisation.b == Bias::Float => {
                let largest = |one: &Quantiser| one.scales.iter().fold(0.0, |most, scale| scale.get().abs().max(most));
                return Some(Self {
                    centre: 0.0,
                    step: (largest(&quantisation.x) * largest(quantisation.w.as_ref()?)).max(1.0),
                });
            }
            _ => return None,
        };
        let reach = if is_signed_factor && tensor.dtype == DType::I8 { 20.0 } else { f64::MAX };
        Some(Self { centre: (quantiser.zero_point(0).clamp(-reach, reach) / step).floor() * step, step })
    }

    /// The element that lies `steps` from the centre, or as far on its other side if `dtype` ends first.
    fn place(self, steps: f64, dtype: DType) -> f64 {
        let element = self.centre + steps * self.step;
        let fits = (dtype.lowest()..=dtype.highest()).contains(&element);
        dtype.round(if fits { element } else { self.centre - steps * self.step })
    }
}

impl Formula {
    /// The formula of tensor `slot` of [`Case::tensors`], if the data is a recipe.
    pub fn of(case: &Case, slot: usize) -> Option<Self> {
        let Data::Recipe(recipe, seed) = case.data else { return None };
        let tensor = &case.tensors()[slot];
        (tensor.role == Role::Operand).then(|| Self::new(case, recipe, seed, slot, tensor))
    }

    fn new(case: &Case, recipe: Recipe, seed: u32, slot: usize, tensor: &Tensor) -> Self {
        use Recipe::*;
        let placement = Placement::of(case, tensor);
        // One seed in four puts the non-finite values in the weights.
        let special_slot = usize::from(case.node.weights.is_some() && seed % 4 == 3);
        let recipe = match recipe {
            NegInf | PosInf | Nan if slot == special_slot && case.dtype.is_float() => recipe,
            NegInf | PosInf | Nan => Ints,
            Real if case.quantisation.is_some() => Ints,
            // This alone leaves the range in which integer kernels cannot saturate.
            Highest if slot == 1 && placement.is_some() => recipe,
            Sparse => Positive,
            Ramp | Positive | Real => recipe,
            _ if slot == 0 => recipe,
            // A ramp repeats every 9 weights, so it would give every 3×3 filter the same ones.
            _ if seed != 0 => Ints,
            _ => Ramp,
        };
        let (input, weight) = bounds(case);
        let bound = match slot {
            _ if tensor.name == INCOMING => INCOMING_BOUND,
            1 if case.node.weights.is_some() => weight,
            _ => input,
        };
        Self {
            recipe,
            seed,
            key: mix(seed.into(), slot as u64),
            bound,
            len: tensor.elements(),
            dtype: tensor.dtype,
            placement,
        }
    }

    #[inline(always)]
    pub fn at(&self, offset: i64) -> f64 {
        let value = self.unplaced(offset);
        let is_ordinary = value != self.dtype.lowest() && value != self.dtype.highest();
        self.placement.filter(|_| is_ordinary).map_or(value, |placement| placement.place(value, self.dtype))
    }

    #[inline(always)]
    fn unplaced(&self, offset: i64) -> f64 {
        let random = mix(self.key, offset as u64);
        let positive = f64::from(1 + (((random >> 32) * self.bound) >> 32) as u32);
        let ramp = |offset: i64| (1 + offset as u64 % self.bound) as f64;
        let signed = |value: f64| if self.dtype == DType::U8 && self.placement.is_none() { value.abs() } else { value };
        // The sign is a random bit, which a branch would mispredict half the time.
        let ints = signed(f64::from_bits(positive.to_bits() | random << 63));
        let special = |value: f64| {
            let eighths = [8, 4, 7, 4, 1][if self.seed == 0 { 0 } else { 1 + self.seed as usize / 4 % 4 }];
            if (random >> 1) % 8 < eighths { value } else { ints }
        };
        match self.recipe {
            Recipe::Ramp => ramp(offset),
            Recipe::Falling => ramp(self.len - 1 - offset),
            Recipe::Positive | Recipe::Sparse => positive,
            Recipe::Negative if self.seed == 0 => signed(-ramp(offset)),
            Recipe::Negative => signed(-positive),
            Recipe::Ints => ints,
            Recipe::Ties if self.seed == 0 => 1.0,
            Recipe::Ties => (1 + (random & 1)) as f64,
            Recipe::Real if self.dtype.is_float() => {
                // Magnitudes in [0.25, 2.25), so that no product underflows. Odd seeds are all positive.
                let magnitude = 0.25 + (random >> 11) as f64 / (1u64 << 52) as f64;
                self.dtype.round(f64::from_bits(magnitude.to_bits() | (random & u64::from(!self.seed & 1)) << 63))
            }
            Recipe::Subnormal if self.dtype.is_float() => {
                special((1 + (random >> 8) % 100) as f64 * self.dtype.ulp(0.0))
            }
            Recipe::Real | Recipe::Subnormal => ints,
            Recipe::Lowest => special(self.dtype.lowest()),
            Recipe::Highest => special(self.dtype.highest()),
            Recipe::NegInf => special(f64::NEG_INFINITY),
            Recipe::PosInf => special(f64::INFINITY),
            Recipe::Nan => special(f64::NAN),
        }
    }
}

/// The largest magnitudes of inputs and of weights for which every partial sum is an exact integer.
fn bounds(case: &Case) -> (u64, u64) {
    if case.quantisation.is_some() {
        return (40, 7);
    }
    // float64 gets float32's range, so that changing between the two leaves the data as it is.
    let exact = 1u64 << case.dtype.precision().min(24);
    // Each Mul or Add may triple the magnitudes.
    let exact = (exact >> (2 * case.neighbours().filter(|neighbour| neighbour.is_arithmetic()).count())).max(4);
    let schema = case.op().schema();
    let window = match (&case.node.weights, schema.form) {
        (Some(weights), Form::Transposed) => {
            volume(&weights.shape) / weights.shape.get(1).map_or(1, |&each| each.max(1))
        }
        (Some(weights), _) => volume(weights.shape.get(1..).unwrap_or(&[])),
        (None, Form::Global | Form::Adaptive) => volume(case.x.get(2..).unwrap_or(&[])),
        (None, _) => volume(case.node.kernel().unwrap_or(&[])),
    } as u64;
    match schema.reduce {
        Reduce::Dot => {
            let each = exact / (window + 1);
            let weight = each.isqrt().clamp(1, 9);
            ((each / weight).clamp(1, 99), weight)
        }
        Reduce::Max | Reduce::Scatter => ((exact - 2).min(999), 1),
        Reduce::Mean => ((exact / window.max(1)).clamp(1, 999), 1),
        // A root is never exact, so these only keep the powers in range.
        Reduce::Norm => (if case.dtype.bytes() == 2 { 5 } else { 99 }, 1),
    }
}

/// The indices that a recipe gives: a random tap of each element's window, moved inside the output if need be.
/// Stored cases depend on these numbers.
fn made_up_indices(case: &Case, seed: u32) -> Vec<f64> {
    let Ok(plan) = case.plan() else { return vec![0.0; volume(&case.x) as usize] };
    let index = |offset: i64| {
        let steps = plan.axes.iter().zip(unravel(offset, &case.x[2..])).zip(0..);
        steps.fold(offset / plan.plane(), |index, ((axis, at), nth)| {
            let tap = (mix(mix(seed.into(), nth), offset as u64) % axis.kernel as u64) as i64;
            index * axis.out + (at * axis.stride - axis.pad_begin + tap).clamp(0, axis.out - 1)
        })
    };
    (0..plan.inputs()).map(|offset| index(offset) as f64).collect()
}

impl Tensor<'_> {
    /// As a model stores it.
    pub fn encode(&self, source: &Source) -> Vec<u8> {
        let bytes = source.encode(self.dtype, self.elements());
        let pack = |pair: &[u8]| pair[0] | pair.get(1).map_or(0, |high| high << 4);
        if self.dtype.is_4_bit() { bytes.chunks(2).map(pack).collect() } else { bytes }
    }
}

impl Case {
    /// The same case with every element written out, so that a change to its node leaves its data as it is.
    pub fn spelt_out(&self) -> Self {
        let elements = |(source, tensor): (Source, Tensor)| (0..tensor.elements()).map(|at| source.at(at)).collect();
        let lists = Source::all(self).into_iter().zip(self.tensors()).map(elements).collect();
        Self { data: Data::Literal(Literal::new(lists)), ..self.clone() }
    }
}
