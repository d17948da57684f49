//! The features of what surrounds the node: its neighbours and its quantisation.

use super::profile::{of_axis, when};
use super::{Feature, Features};
use crate::neighbour::{Extent, Fill, Kind, Other};
use crate::oracle::{Axis, Padding, Plan};
use crate::quantisation::{self, Quantiser};
use crate::{Case, DType, Neighbour};

pub fn of_neighbours(case: &Case) -> Features {
    use Feature::*;
    let own = |(nth, neighbour): (usize, &Neighbour)| {
        let side = |before, after| when([(if nth < case.before.len() { before } else { after }, true)]);
        match neighbour {
            Neighbour::Pad { pads, fill } => {
                let zeros = matches!(fill, Fill::Constant(value) if value.is_none_or(|value| value.get() == 0.0));
                when([(PadBefore, true), (PadFill, !zeros), (PadCrop, pads.iter().any(|&pad| pad < 0))])
            }
            Neighbour::Binary(kind, other) => {
                let scales = matches!(kind, Kind::Mul | Kind::Div);
                let place = if scales { side(MulBefore, MulAfter) } else { side(AddBefore, AddAfter) };
                place | when([(Inverse, !neighbour.is_mul_or_add())]) | of_other(other, &case.result_of(nth))
            }
            Neighbour::BatchNormalization { .. } => side(NormalisationBefore, NormalisationAfter),
            Neighbour::Unary(Kind::Relu) => side(ReluBefore, ReluAfter),
            Neighbour::Unary(_) | Neighbour::LeakyRelu { .. } => side(UnaryBefore, UnaryAfter),
            Neighbour::Clip { .. } => side(ClipBefore, ClipAfter),
            Neighbour::Output => when([(SecondOutput, true)]),
            Neighbour::MaxPool { dilations } => {
                when([(PoolBefore, true), (Dilation, dilations.iter().any(|&step| step > 1))])
            }
        }
    };
    case.neighbours().enumerate().map(own).fold(when([(FedConstants, case.feeds_constants)]), |all, own| all | own)
}

/// Those that the node's axes would have if a Pad before it were its own padding, as an optimiser may make it.
pub fn of_padded_axes(case: &Case, plan: &Plan) -> Features {
    let pads =
        case.before.iter().filter_map(|one| if let Neighbour::Pad { pads, .. } = one { Some(pads) } else { None });
    let padded = |pads: &Vec<i64>, nth: usize| {
        let Axis { size, kernel, stride, dilation, pad_begin, pad_end, ceil_mode, transposed, .. } = plan.axes[nth];
        let (begin, end) = (pads[nth].max(0), pads[plan.axes.len() + nth].max(0));
        let padding = Padding::Explicit(pad_begin + begin, pad_end + end);
        (!transposed && begin + end > 0)
            .then(|| of_axis(&Axis::new((size - begin - end).max(0), kernel, stride, dilation, padding, ceil_mode)))
    };
    let axes = pads.flat_map(|pads| (0..plan.axes.len()).filter_map(move |nth| padded(pads, nth)));
    axes.fold(Features::default(), |all, own| all | own)
}

/// `result` is the shape that its node writes.
fn of_other(other: &Other, result: &[i64]) -> Features {
    use Feature::*;
    let spanned = || other.lined_up(result.len()).filter(|&(_, extent)| extent != Extent::One);
    when([
        (ChannelConstant, spanned().any(|(axis, _)| axis == 1)),
        (OtherConstant, spanned().any(|(axis, _)| axis != 1)),
        (Widened, spanned().any(|(axis, extent)| extent != Extent::Full && result[axis] > 1)),
        (ConstantFirst, other.first),
        (SecondInput, other.input.is_some()),
        (SecondInputDynamic, other.input.is_some_and(|dynamic| dynamic != crate::Dynamic::None)),
    ])
}

pub fn of_quantisation(case: &Case) -> Features {
    use Feature::*;
    let Some(own) = &case.quantisation else { return Features::default() };
    let (x, w, y) = (&own.x, own.w.as_ref(), own.y.as_ref());
    let has_zero_point = |one: &Quantiser| one.zero_points.iter().any(|&zero| zero != 0);
    let scales = || own.quantisers().filter(|&(name, _)| name != "b").flat_map(|(_, one)| &one.scales);
    let opsets = [
        (After22, case.opset > 22),
        (Before22, case.opset < 22),
        (Before21, case.opset < 21),
        (Before19, case.opset < 19),
        (Before13, case.opset < 13),
    ];
    let of_opset = if case.is_qdq() { when(opsets) } else { Features::default() };
    of_opset
        | when([
            (Quantised, true),
            (Requantised, case.is_qdq() && y.is_some()),
            (InputZeroPoint, has_zero_point(x)),
            (WeightZeroPoint, w.is_some_and(has_zero_point)),
            (OutputZeroPoint, y.is_some_and(has_zero_point)),
            (ZeroPointAbsent, own.quantisers().any(|(_, one)| one.zero_points.is_empty())),
            (OtherScale, scales().any(|scale| scale.get() != 1.0)),
            (NegativeScale, scales().any(|scale| scale.get() < 0.0)),
            (PerFilter, w.is_some_and(|w| w.per_channel)),
            (PerChannel, x.per_channel || y.is_some_and(|y| y.per_channel)),
            (UnsignedWeights, w.is_some_and(|w| w.dtype == DType::U8)),
            (OtherOutputType, y.is_some_and(|y| y.dtype != x.dtype)),
            (BiasScale, matches!(own.b, quantisation::Bias::Own(_))),
            (FloatBias, own.b == quantisation::Bias::Float),
            (FedConstants, own.fed),
        ])
}
