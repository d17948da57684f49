//! Reads the features off a case.

use super::graph::{of_neighbours, of_quantisation};
use super::network::of_network;
use super::{Feature, Features, Threshold};
use crate::backward::Gradient;
use crate::case::Value;
use crate::data::Source;
use crate::edit::is_redundant;
use crate::oracle::{Axis, Oracle, Padding, Plan, WindowOracle};
use crate::schema::Reduce;
use crate::{Attr, AutoPad, Case, DType, Data, Hint, Isa, Recipe};

/// A case's features, and which of them meet on one axis.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    pub all: Features,
    /// For each of the last three axes, its own features and those of the whole case.
    axes: [Features; 3],
}

impl Profile {
    /// `oracle` is the case's own, and absent for an invalid node.
    pub fn new(case: &Case, oracle: Option<&Oracle>) -> Self {
        let mut whole = of_node(case) | of_neighbours(case) | of_quantisation(case);
        if let Some(network) = &case.network {
            whole = whole | of_network(network);
        }
        let Some(WindowOracle { plan, sources, .. }) = oracle.map(|own| &*own.node).filter(|_| case.network.is_none())
        else {
            return Self { all: whole, axes: [whole; 3] };
        };
        whole = whole | of_data(case, sources) | when([(Feature::Layer, plan.is_layer())]);
        if plan.is_large() {
            whole = whole | of_size(case, plan);
        }
        let mut profile = Self { all: whole, axes: [whole; 3] };
        for (nth, axis) in plan.axes.iter().rev().enumerate() {
            let own = of_axis(axis);
            profile.all = profile.all | own;
            profile.axes[nth.min(2)] = whole | own;
        }
        profile
    }

    pub fn of(case: &Case) -> Self {
        Self::new(case, case.network.is_none().then(|| Oracle::new(case).ok()).flatten().as_ref())
    }

    pub fn has_on_one_axis(&self, features: Features) -> bool {
        self.axes.iter().any(|axis| axis.includes(features))
    }
}

pub(super) fn when<const N: usize>(conditions: [(Feature, bool); N]) -> Features {
    conditions.into_iter().filter(|(_, holds)| *holds).map(|(feature, _)| feature).collect()
}

pub(super) fn of_node(case: &Case) -> Features {
    use Feature::*;
    let node = &case.node;
    let extent = |axis: usize| case.x.get(axis).copied().unwrap_or(1);
    let filters = if node.weights.is_some() { case.filters() } else { 1 };
    let before = |opset: i64| case.op().version(case.opset) < opset && case.op().schema().versions.contains(&opset);
    let (dtype, has) = (case.dtype, |hint| case.hints.contains(&hint));
    let has_weights = |hint| has(hint) && node.weights.is_some();
    let is_huge = |number: &i64| number.unsigned_abs() >= (1 << 31) - 2;
    let holds_huge = |value: &Value| match value {
        Value::Int(number) => is_huge(number),
        Value::Ints(numbers) => numbers.iter().any(is_huge),
        Value::Text(_) => false,
    };
    // A large case has huge steps and many channels only to be cheap, or to be large.
    let is_small = crate::volume(&case.x) <= 1 << 20;
    when([
        (TwoAxes, case.x.len() > 3),
        (ThreeAxes, case.x.len() > 4),
        (Batch, extent(0) > 1),
        (Batch8, extent(0) >= 8 && is_small),
        (Channels64, extent(1) >= 64 && is_small),
        (Rerun, has(Hint::Rerun)),
        (Threads, has(Hint::Threads)),
        (Channels, extent(1) > 1),
        (Channels4, extent(1) >= 4),
        (Channels16, extent(1) >= 16),
        (Filters, filters > 1),
        (Filters4, filters >= 4),
        (Filters16, filters >= 16),
        (Groups, node.group() > 1),
        (Depthwise, node.group() > 1 && node.group() == extent(1)),
        (Bias, node.bias.is_some()),
        (Same, node.has_same_pads()),
        (SameLower, node.auto_pad() == Some(AutoPad::SameLower)),
        (Valid, node.auto_pad() == Some(AutoPad::Valid)),
        (CeilMode, node.flag(Attr::CeilMode)),
        (CountIncludePad, node.flag(Attr::CountIncludePad)),
        (Indices, node.indices),
        (StorageOrder, node.flag(Attr::StorageOrder)),
        (OutputShape, node.attrs.contains_key(&Attr::OutputShape)),
        (OtherP, node.p() != 2),
        (HighP, node.p() > 2),
        (ExplicitDefault, node.attrs.iter().any(|(&attr, value)| is_redundant(case.op(), attr, value))),
        (FedWeights, node.weights.as_ref().is_some_and(|weights| weights.fed)),
        (FedBias, node.bias.as_ref().is_some_and(|bias| bias.fed)),
        (Dynamic, case.dynamic != crate::Dynamic::None),
        (DynamicAxes, case.dynamic >= crate::Dynamic::All),
        (UndeclaredRank, case.dynamic == crate::Dynamic::Rank),
        (HugeAttribute, node.attrs.values().any(holds_huge) && is_small),
        (NoOneDnn, has_weights(Hint::NoOneDnn)),
        (Gaps, has(Hint::InputGaps) || has_weights(Hint::WeightGaps)),
        (WeightsChannelsLast, has_weights(Hint::WeightsChannelsLast)),
        (FreeStrides, has(Hint::InputFreeStrides) || has_weights(Hint::WeightFreeStrides)),
        (ChannelsLast, case.channels_last),
        (PrefersNchw, case.prefers_nchw),
        (NotF32, dtype != DType::F32),
        (F64, dtype == DType::F64),
        (Half, dtype.is_half()),
        (BF16, dtype == DType::BF16),
        (Integer, dtype.is_8_bit()),
        (I8, dtype == DType::I8),
        (Before22, before(22)),
        (Before19, before(19) || before(18) || before(12) || before(11)),
        (Before12, before(12) || before(11)),
        (Before11, before(11)),
        (Before10, before(10)),
        (Before8, before(8) || before(7)),
        (Before7, before(7)),
    ]) | of_isa(case.isa, case.quantisation.is_some())
        | of_call(case)
}

/// Those that no ONNX model has.
fn of_call(case: &Case) -> Features {
    use Feature::*;
    let asks = |own| case.backward.as_ref().is_some_and(|backward| backward.gradients.contains(&own));
    let has = |hint| case.backward.is_some() && case.hints.contains(&hint);
    let (engine, has_indices) = (case.engine(), matches!(case.op().schema().reduce, Reduce::Max | Reduce::Scatter));
    when([
        (Backward, case.backward.is_some()),
        // A pool has no other.
        (InputGradient, asks(Gradient::Input) && case.node.weights.is_some()),
        (WeightGradient, asks(Gradient::Weights)),
        (BiasGradient, asks(Gradient::Bias)),
        (GradientChannelsLast, has(Hint::GradientChannelsLast)),
        (IndicesChannelsLast, has_indices && has(Hint::IndicesChannelsLast)),
        (IndicesChannelsFirst, has_indices && has(Hint::IndicesChannelsFirst)),
        (Gaps, has(Hint::GradientGaps) || has_indices && has(Hint::IndicesGaps)),
        (FreeStrides, has(Hint::GradientFreeStrides)),
        (DivisorOverride, case.node.attrs.contains_key(&Attr::DivisorOverride)),
        (PaddingMode, case.node.padding_mode().is_some()),
        (Fbgemm, engine == Some(Hint::Fbgemm)),
        (Qnnpack, engine == Some(Hint::Qnnpack)),
        (OneDnnEngine, engine == Some(Hint::OneDnn)),
    ])
}

/// Those of a runtime that is held to `isa`. VNNI matters only to a quantised case.
pub fn of_isa(isa: Isa, is_quantised: bool) -> Features {
    use Feature::*;
    when([(NoVnni, isa != Isa::Native && is_quantised), (Avx2, isa >= Isa::Avx2), (Sse41, isa == Isa::Sse41)])
}

pub fn of_axis(axis: &Axis) -> Features {
    use Feature::*;
    let widest_pad = axis.pad_begin.max(axis.pad_end);
    when([
        (Long, axis.size > 1),
        (Wide, axis.size >= 16),
        (Kernel, axis.kernel > 1),
        (LongKernel, axis.kernel >= 40),
        (Stride, axis.stride > 1),
        (Dilation, axis.dilation > 1),
        (Pad, widest_pad > 0),
        (BeginPad, axis.pad_begin > 0),
        (EndPad, axis.pad_end > 0),
        (UnevenPads, axis.pad_begin != axis.pad_end && matches!(axis.padding, Padding::Explicit(..))),
        (PadGeKernel, widest_pad >= axis.kernel),
        (KernelPastInput, axis.span() > axis.size && !axis.transposed),
        (OutputPadding, axis.output_padding > 0),
        (SeveralWindows, axis.out > 1),
        (Overhang, axis.has_overhang()),
        (DroppedWindow, axis.dropped),
        (EmptyWindow, axis.has_empty_window()),
        (UnevenWindows, axis.is_adaptive() && axis.size % axis.out.max(1) != 0),
        (NegativeSamePad, axis.has_negative_same_pad()),
    ])
}

/// Read from the elements themselves, so that they are the features after the cast to the element type.
fn of_data(case: &Case, sources: &[Source]) -> Features {
    use Feature::*;
    let (x, dtype) = (&sources[0], case.dtype);
    let recipe = if let Data::Recipe(recipe, _) = case.data { Some(recipe) } else { None };
    let plain = when([(Negative, x.any(|v| v < 0.0)), (Ties, recipe == Some(Recipe::Ties))]);
    if recipe.is_some_and(|recipe| recipe <= Recipe::Ties && recipe != Recipe::Sparse) {
        return plain;
    }
    // The extremes of a quantised input are those of its integers.
    let x = if case.quantisation.is_some() { &Source::of(case, 0) } else { x };
    plain
        | when([
            (Real, x.any(|v| v.fract() != 0.0 && v.is_finite() && !dtype.is_subnormal(v))),
            (Lowest, x.any(|v| v == dtype.lowest())),
            (Highest, x.any(|v| v == dtype.highest())),
            (NonFinite, x.any(|v| !v.is_finite())),
            (NegInf, x.any(|v| v == f64::NEG_INFINITY)),
            (PosInf, x.any(|v| v == f64::INFINITY)),
            (Nan, x.any(f64::is_nan)),
            (Subnormal, x.any(|v| dtype.is_subnormal(v))),
            (NonFiniteWeights, sources.get(1).is_some_and(|weights| weights.any(|v| !v.is_finite()))),
        ])
}

/// The thresholds that the case's derived sizes pass.
pub fn of_size(case: &Case, plan: &Plan) -> Features {
    Threshold::all().filter(|threshold| threshold.is_passed_by(case, plan)).collect()
}
