//! Where ONNX's own shape inference departs from the text, so that `check_model(full_check=True)` rejects a valid model.

use crate::features::{Feature, Profile};
use convict_core::case::Value;
use convict_core::oracle::{Axis, Padding};
use convict_core::{Attr, Case, Dynamic};

/// How ONNX's shape inference marks its errors, in whichever runtime it is built into.
const INFERENCE_ERROR: &str = "[ShapeInferenceError]";

/// Whether it is a ConvTranspose whose `output_shape` is shorter than its input on some axis.
pub fn is_shortened(case: &Case) -> bool {
    let wanted = case.node.ints(Attr::OutputShape).filter(|_| case.node.weights.is_some()).unwrap_or(&[]);
    wanted.iter().zip(case.x.iter().skip(2)).any(|(out, size)| out < size)
}

/// What a report has to say for a valid case that the checker of onnx 1.24 may reject.
pub fn checker_objection(case: &Case) -> Option<&'static str> {
    let plan = case.plan().ok().filter(|_| case.network.is_none())?;
    let counts_otherwise = |axis: &Axis| match axis.padding {
        Padding::Explicit(..) => axis.dropped,
        _ => axis.ceil_mode || axis.output_padding > 0,
    };
    match () {
        () if is_shortened(case) => {
            Some("gives up on an output_shape that is shorter than the input, which the specification allows")
        }
        () if case.axes_spanned_after().any(|axis| counts_otherwise(&plan.axes[axis])) => {
            Some("gives this node another extent than the one that the constant after it has")
        }
        () => hostile_objection(case),
    }
}

/// The checker's objection to what the generator does to get past a runtime's own checks.
pub fn hostile_objection(case: &Case) -> Option<&'static str> {
    match () {
        () if lacks_a_rank(case) => Some("wants a shape for each graph input, as the format does"),
        () if Profile::of(case).all.has(Feature::HugeAttribute) => Some("may overflow on an attribute of this size"),
        () => None,
    }
}

fn lacks_a_rank(case: &Case) -> bool {
    case.model_tensors().iter().any(|tensor| tensor.dynamic == Dynamic::Rank)
}

/// Why any runtime may refuse the valid `case` with this `error`.
pub fn general_limit(case: &Case, error: &str) -> Option<&'static str> {
    let is_huge = |value: &Value| match value {
        Value::Int(number) => *number >= 1 << 31,
        Value::Ints(numbers) => numbers.iter().any(|&number| number >= 1 << 31),
        Value::Text(_) => false,
    };
    match () {
        () if lacks_a_rank(case) => Some("the format requires a graph input to have a shape"),
        () if case.windows().iter().flat_map(|own| own.node.attrs.values()).any(is_huge) => {
            Some("an attribute is 2^31 or more")
        }
        () if error.contains(INFERENCE_ERROR) && checker_objection(case).is_some() => {
            Some("ONNX's own checker gives this error too")
        }
        () => None,
    }
}
