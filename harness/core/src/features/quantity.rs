//! The derived sizes that overflow in real kernels, and the boundaries that they overflow at.

use crate::Case;
use crate::oracle::{Axis, Plan};
use crate::probes::BOUNDARIES;
use std::fmt;

crate::named_enum! {
    /// From the most general to the most particular: where several cross a boundary together, the first is named.
    pub enum Quantity {
        /// In elements, the range of the indices. In bytes, the size of their tensor.
        Indices = "Indices",
        Input = "input",
        Output = "output",
        Im2col = "im2col matrix",
        Plane = "plane",
        /// Where the last image starts.
        BatchOffset = "batch offset",
        Axis = "one axis",
        /// The distance in memory between neighbouring windows.
        StrideStep = "stride step",
        /// The distance in memory between neighbouring taps.
        DilationStep = "dilation step",
    }
}

crate::named_enum! {
    pub enum Unit {
        Elements = "elements",
        Bytes = "bytes",
    }
}

impl Quantity {
    /// 0 where the case has no such thing.
    pub fn measure(self, unit: Unit, case: &Case, plan: &Plan) -> i64 {
        // The largest step along any axis, times the elements that one step along that axis covers.
        let widest = |step: fn(&Axis) -> i64| {
            let (mut inner, mut widest) = (1, 0);
            for axis in plan.axes.iter().rev() {
                widest = step(axis).saturating_mul(inner).max(widest);
                inner *= axis.size;
            }
            widest
        };
        let elements = match self {
            Self::Indices if !case.node.indices => 0,
            Self::Indices if unit == Unit::Bytes => return plan.outputs() * 8,
            Self::Indices | Self::Input => plan.inputs(),
            Self::Output => plan.outputs(),
            Self::Im2col if !case.op().schema().weighted() => 0,
            Self::Im2col if plan.axes[0].transposed => {
                (plan.batch * plan.plane()).saturating_mul(plan.taps().saturating_mul(plan.filters))
            }
            Self::Im2col => (plan.batch * plan.pixels()).saturating_mul(plan.taps().saturating_mul(plan.channels)),
            Self::Plane => plan.plane(),
            Self::BatchOffset => (plan.batch - 1).max(0) * plan.channels * plan.plane(),
            Self::Axis => plan.axes.iter().map(|axis| axis.size).max().unwrap_or(0),
            Self::StrideStep => widest(|axis| if axis.out > 1 { axis.stride } else { 0 }),
            Self::DilationStep => widest(|axis| if axis.kernel > 1 { axis.dilation } else { 0 }),
        };
        if unit == Unit::Bytes { elements.saturating_mul(case.dtype.bytes() as i64) } else { elements }
    }
}

/// A quantity reaching `2^bits` units.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    pub quantity: Quantity,
    pub unit: Unit,
    pub bits: u32,
}

impl Threshold {
    pub fn all() -> impl Iterator<Item = Self> {
        let of =
            |quantity| Unit::ALL.iter().flat_map(move |&unit| BOUNDARIES.map(|bits| Self { quantity, unit, bits }));
        Quantity::ALL.iter().copied().flat_map(of)
    }

    /// Its place in [`Self::all`].
    pub fn number(self) -> usize {
        let boundary = BOUNDARIES.iter().position(|&bits| bits == self.bits).unwrap_or(0);
        (self.quantity as usize * Unit::ALL.len() + self.unit as usize) * BOUNDARIES.len() + boundary
    }

    pub fn measure(self, case: &Case, plan: &Plan) -> i64 {
        self.quantity.measure(self.unit, case, plan)
    }

    pub fn is_passed_by(self, case: &Case, plan: &Plan) -> bool {
        self.measure(case, plan) >= 1 << self.bits
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} >= 2^{} {}", self.quantity, self.bits, self.unit)
    }
}

/// Each form of `case` that may have kernels of its own, with each quantity in which it passes 2³¹. An output counts in
/// bytes, because one of that many elements seldom fits in memory.
pub fn cells(case: &Case, plan: &Plan) -> Vec<(String, Quantity)> {
    let unit = |quantity| if quantity == Quantity::Output { Unit::Bytes } else { Unit::Elements };
    let passed = Quantity::ALL.iter().copied().filter(|&one| one.measure(unit(one), case, plan) >= 1 << 31);
    let grouping = match case.node.group() {
        1 => "dense",
        groups if groups == plan.channels => "depthwise",
        _ => "grouped",
    };
    let dilation = if plan.axes.iter().any(|axis| axis.dilation > 1) { "dilated" } else { "undilated" };
    let layout = if case.channels_last { "channels-last" } else { "channels-first" };
    let forms = [format!("{grouping}, {dilation}"), layout.into(), case.dtype.to_string()];
    passed.flat_map(|quantity| forms.iter().map(move |form| (format!("{}: {form}", case.op()), quantity))).collect()
}
