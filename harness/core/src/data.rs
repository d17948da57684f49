//! The elements of a case's tensors. A recipe gives any single element on demand, so a tensor of any size is a few bytes.
//!
//! Stored cases name recipes: the values that a recipe gives must never change.

use crate::geometry::Plan;
use crate::random::mix;
use crate::schema::{Form, Reduce};
use crate::tensor::{Role, Tensor};
use crate::{Case, DType, Data, Recipe, probes, unravel, volume};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The elements of one tensor, by row-major offset.
#[derive(Clone)]
pub enum Source {
    Stored(Arc<[f64]>),
    Computed(Formula),
    /// Zero where there is no entry.
    Sparse(BTreeMap<i64, f64>),
}

/// Tensors up to this many elements are computed once and kept.
const STORED: i64 = 1 << 20;

impl Source {
    /// A source for each of [`Case::tensors`].
    pub fn all(case: &Case) -> Vec<Self> {
        (0..case.tensors().len()).map(|slot| Self::of(case, slot)).collect()
    }

    /// The source of tensor `slot` of [`Case::tensors`].
    pub fn of(case: &Case, slot: usize) -> Self {
        let (recipe, seed) = match &case.data {
            Data::Literal(literal) => return Self::Stored(literal.0[slot].clone()),
            Data::Recipe(recipe, seed) => (*recipe, *seed),
        };
        let tensor = &case.tensors()[slot];
        let choices: &[f64] = match tensor.role {
            Role::Operand => &[],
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
        let formula = Formula::new(case, recipe, seed, slot, tensor.elements());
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
        }
    }

    /// Whether some element satisfies `test`. A computed tensor answers from its first 4,096.
    pub fn any(&self, test: impl Fn(f64) -> bool) -> bool {
        match self {
            Self::Stored(values) => values.iter().any(|&value| test(value)),
            Self::Computed(formula) => (0..4096).any(|offset| test(formula.at(offset))),
            Self::Sparse(marks) => marks.values().any(|&value| test(value)) || test(0.0),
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
}

impl Formula {
    /// The formula of tensor `slot` of [`Case::tensors`], if the data is a recipe.
    pub fn of(case: &Case, slot: usize) -> Option<Self> {
        let Data::Recipe(recipe, seed) = case.data else { return None };
        let tensor = &case.tensors()[slot];
        (tensor.role == Role::Operand).then(|| Self::new(case, recipe, seed, slot, tensor.elements()))
    }

    fn new(case: &Case, recipe: Recipe, seed: u32, slot: usize, len: i64) -> Self {
        use Recipe::*;
        // One seed in four puts the non-finite values in the weights.
        let special_slot = usize::from(case.node.weights.is_some() && seed % 4 == 3);
        let recipe = match recipe {
            NegInf | PosInf | Nan if slot == special_slot && case.dtype.is_float() => recipe,
            NegInf | PosInf | Nan => Ints,
            Sparse => Positive,
            Ramp | Positive | Real => recipe,
            _ if slot == 0 => recipe,
            // A ramp repeats every 9 weights, so it would give every 3×3 filter the same ones.
            _ if seed != 0 => Ints,
            _ => Ramp,
        };
        let (input, weight) = bounds(case);
        let bound = if slot == 1 && case.node.weights.is_some() { weight } else { input };
        Self { recipe, seed, key: mix(seed.into(), slot as u64), bound, len, dtype: case.dtype }
    }

    #[inline(always)]
    pub fn at(&self, offset: i64) -> f64 {
        let random = mix(self.key, offset as u64);
        let positive = f64::from(1 + (((random >> 32) * self.bound) >> 32) as u32);
        let ramp = |offset: i64| (1 + offset as u64 % self.bound) as f64;
        let signed = |value: f64| if self.dtype == DType::U8 { value.abs() } else { value };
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
        (None, Form::Global) => volume(case.x.get(2..).unwrap_or(&[])),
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
    pub fn encode(&self, dtype: DType, source: &Source) -> Vec<u8> {
        match self.role {
            Role::Indices => (0..self.elements()).flat_map(|at| (source.at(at) as i64).to_le_bytes()).collect(),
            _ => source.encode(dtype, self.elements()),
        }
    }
}
