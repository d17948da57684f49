//! What x86 kernels without VNNI are documented to lose.
//!
//! They multiply an unsigned byte by a signed one, and add the products in pairs that saturate at 16 bits. An int8 input
//! is first moved up by 128. For such an input oneDNN halves the weights instead, which loses their last bit.

use super::{Integers, WindowNode};
use crate::DType;
use crate::geometry::{Plan, Window};

/// One way of losing, which gives each sum exactly.
#[derive(Clone, Copy)]
pub enum Loss {
    Pairs {
        order: Order,
        skips_padding: bool,
        is_input_signed: bool,
    },
    /// The share of the input's zero point comes from the halved weights, or else from the true ones.
    Halving {
        halves_zero_point: bool,
    },
}

/// Which products lie side by side.
#[derive(Clone, Copy)]
pub enum Order {
    ChannelsFirst,
    ChannelsLast,
    /// As the last, and each tap starts a new pair.
    WithinTaps,
}

fn excess(pair: &[f64]) -> f64 {
    let sum: f64 = pair.iter().sum();
    sum.clamp(i16::MIN.into(), i16::MAX.into()) - sum
}

impl WindowNode {
    /// The 8-bit input and weights of a quantised convolution.
    fn bytes(&self) -> Option<[&Integers; 2]> {
        let of = |nth: usize| self.operands.get(nth)?.quantised.as_ref().filter(|own| own.values.dtype.is_8_bit());
        Some([of(0)?, of(1)?]).filter(|_| self.case.node.weights.is_some())
    }
}

impl Loss {
    pub fn all() -> impl Iterator<Item = Self> {
        let orders = [Order::ChannelsLast, Order::WithinTaps, Order::ChannelsFirst].into_iter();
        let flags = [(false, false), (true, false), (false, true)];
        let pairs = orders.flat_map(move |order| {
            flags.map(|(skips_padding, is_input_signed)| Self::Pairs { order, skips_padding, is_input_signed })
        });
        pairs.chain([false, true].map(|halves_zero_point| Self::Halving { halves_zero_point }))
    }

    /// Whether it can change a sum of `node`.
    pub fn applies_to(self, node: &WindowNode) -> bool {
        let Some([x, w]) = node.bytes().map(|both| both.map(|one| &one.values)) else { return false };
        // The first elements are enough for a test that is only there to save time.
        let some = |flow: &super::Flow, test: fn(f64) -> bool| flow.all().take(1 << 16).any(|one| test(one.value));
        match self {
            // Only ConvInteger computes in float64. As a matrix product, it has the weights on the unsigned side.
            Self::Pairs { is_input_signed: true, .. } => x.dtype == DType::I8 && node.case.dtype == DType::F64,
            Self::Pairs { .. } => w.dtype == DType::I8 && some(w, |weight| weight.abs() > 64.0),
            Self::Halving { .. } => {
                (x.dtype, w.dtype) == (DType::I8, DType::I8) && some(w, |weight| weight % 2.0 != 0.0)
            }
        }
    }

    /// What it adds to the real value of the sum over `window`.
    pub(super) fn of(self, node: &WindowNode, plan: &Plan, window: &Window) -> f64 {
        let Some([x, w]) = node.bytes() else { return 0.0 };
        let taps = plan.taps();
        let firsts: Vec<i64> = window.channels().map(|channel| plan.kernel(window.filter, channel) * taps).collect();
        let mut inputs = std::collections::HashMap::new();
        window.for_each(|offset, tap| _ = inputs.insert(tap, x.values.at(offset).value));
        let (zero_point, weight) = (x.zero_points.at(0).value, |tap: i64| w.values.at(tap).value);
        let lost: f64 = match self {
            Self::Halving { halves_zero_point } => {
                let shift = if halves_zero_point { zero_point } else { 0.0 };
                let rounding = |tap: i64| 2.0 * (weight(tap) / 2.0).round_ties_even() - weight(tap);
                inputs.iter().map(|(&tap, input)| (input - shift) * rounding(tap)).sum()
            }
            Self::Pairs { order, skips_padding, is_input_signed } => {
                let product = |tap: i64| match inputs.get(&tap).copied().or((!skips_padding).then_some(zero_point)) {
                    Some(input) if is_input_signed => input * (weight(tap) - w.values.dtype.lowest()),
                    input => input.map_or(0.0, |input| (input - x.values.dtype.lowest()) * weight(tap)),
                };
                let products: Vec<f64> = match order {
                    Order::ChannelsFirst => firsts.iter().flat_map(|&first| first..first + taps).map(product).collect(),
                    _ => (0..taps).flat_map(|tap| firsts.iter().map(move |first| first + tap)).map(product).collect(),
                };
                let run = if let Order::WithinTaps = order { firsts.len() } else { products.len() };
                products.chunks(run.max(1)).flat_map(|run| run.chunks(2)).map(excess).sum()
            }
        };
        firsts.first().map_or(0.0, |&first| lost * x.scales.at(0).value * w.scales.at(first).value)
    }
}
