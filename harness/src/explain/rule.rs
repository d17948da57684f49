//! The rule that a failure departs from, in words.

use crate::judge::{Class, Kind, Subject};
use convict_core::oracle::{Axis, Oracle, Reading};
use convict_core::schema::{Form, Reduce};
use convict_core::{Attr, join};

const CHAINED: &str = "Each node is computed on the output of the one before.";

/// What else than the text makes an answer of this kind wrong.
pub fn convention(subject: &Subject, kind: Option<Kind>) -> Option<&'static str> {
    let (case, axes) = (&subject.case, &subject.oracle.as_ref().ok()?.node.plan.axes);
    match kind? {
        Kind::Value if axes.iter().any(Axis::has_overhang) && case.node.flag(Attr::CountIncludePad) => Some(
            "The text is silent on taps that ceil_mode puts past the end pad, so this rests on convention: PyTorch, ONNX Runtime's float kernel and ONNX's node tests leave them out of the divisor, although the reference implementation in onnx 1.24 counts them.",
        ),
        Kind::Index if case.node.flag(Attr::StorageOrder) && axes.len() > 1 => Some(
            "The text says no more than \"column major\", so the order of several axes rests on convention: ONNX Runtime and ONNX's node tests reverse the spatial axes, and keep N and C outermost.",
        ),
        _ => None,
    }
}

/// The rule of the specification that a failure of this class departs from.
pub fn rule(subject: &Subject, class: &Class, kind: Option<Kind>) -> String {
    let oracle = match (&subject.oracle, class) {
        (Err(rule), _) => return format!("{} Such a node should get an error.", rule.requirement()),
        (_, Class::Unclear { reading, .. }) => return Reading::explanation(*reading).into(),
        (Ok(oracle), _) => oracle,
    };
    let is_chained = !subject.case.before.is_empty() || !subject.case.after.is_empty();
    let chained = (is_chained && kind == Some(Kind::Value)).then_some(CHAINED);
    join([of_valid_case(subject, oracle, kind)].into_iter().chain(convention(subject, kind)).chain(chained), " ")
}

fn of_valid_case(subject: &Subject, oracle: &Oracle, kind: Option<Kind>) -> &'static str {
    let (node, axes) = (&subject.case.node, &oracle.node.plan.axes);
    if let Some(adjoint) = oracle.adjoint().filter(|_| kind == Some(Kind::Value)) {
        return super::gradient::rule(adjoint, oracle.node.reduce);
    }
    match (kind, oracle.node.reduce) {
        (None | Some(Kind::Validation), _) if subject.case.network.is_some() => {
            "Each node meets every constraint of its operator's schema, and each output has a defined value."
        }
        _ if subject.case.network.is_some() => CHAINED,
        (None | Some(Kind::Validation), _) => {
            "The node meets every constraint of the operator's schema, and each of its outputs has a defined value."
        }
        (Some(Kind::Shape), _) if oracle.adjoint().is_some() => "A gradient has the shape of its operand.",
        (Some(Kind::Shape), _) if axes[0].is_adaptive() => "The spatial extents of the output are output_size.",
        (Some(Kind::Shape), _) if axes[0].transposed => {
            "Each output extent is stride x (input - 1) + dilated kernel + output_padding - pads. With SAME_UPPER or SAME_LOWER it is input x stride, and output_shape sets it outright."
        }
        (Some(Kind::Shape), _) if node.op.schema().form == Form::Global => {
            "A global pool keeps the batch and the channels, and has an extent of 1 on every other axis."
        }
        (Some(Kind::Shape), _) if axes.iter().any(Axis::is_same) => {
            "With SAME_UPPER or SAME_LOWER, each output extent is ceil(input / stride), whatever the kernel and the dilation."
        }
        (Some(Kind::Shape), _) if axes.iter().any(|axis| axis.dropped) => {
            "From opset 22, a window that would start in the end pad is ignored."
        }
        (Some(Kind::Shape), _) => {
            "Each output extent is (input + pads - dilated kernel) / stride + 1, rounded down, or up with ceil_mode."
        }
        (Some(Kind::Index), _) if node.flag(Attr::StorageOrder) => {
            "storage_order only changes how the position of a maximum is turned into one number, here column-major. Indices keeps the layout of the output."
        }
        (Some(Kind::Index), _) => {
            "Indices holds the position of each maximum in the flattened input, without padding: a number from 0 up to N x C x D1 x ... x Dn."
        }
        _ if subject.case.quantisation.is_some() => {
            "Each integer stands for (integer - zero point) x scale, and padding for the real value 0. The node computes on those values. A quantised output is the result divided by its scale, rounded, plus its zero point, and saturated."
        }
        _ if node.int(Attr::DivisorOverride).is_some() => {
            "Each output is the sum of its window, divided by divisor_override."
        }
        _ if node.padding_mode().is_some() => {
            "Each output is the sum of its window times the filter, plus the bias. The pads hold the elements that padding_mode names."
        }
        (_, Reduce::Norm) => {
            "Each output is the Lp norm of its window: the p-th root of the sum of the magnitudes to the power p."
        }
        (_, Reduce::Scatter) => {
            "Each input element goes to the output that its index names, counted through the flattened output. The others are 0."
        }
        (_, Reduce::Dot) if axes[0].transposed => {
            "Each input element, times the kernel, is added to the output at its own position times the stride. The pads crop that, and the bias is added."
        }
        (_, Reduce::Max) => "Each output is the largest input element of its window. Padding takes no part.",
        (_, Reduce::Mean) => {
            "Each output is the sum of its window, divided by its number of elements. Pads count only with count_include_pad."
        }
        (_, Reduce::Dot) => {
            "Each output is the sum of its window times the filter, over the channels of the filter's group, plus the bias. Padding is 0."
        }
    }
}
