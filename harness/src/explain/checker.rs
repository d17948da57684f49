//! Where ONNX's own shape inference departs from the text, so that `check_model(full_check=True)` rejects a valid model.

use crate::features::{Feature, Profile};
use convict_core::oracle::{Axis, Padding};
use convict_core::{Attr, Case, Dynamic};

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
        () if case.model_tensors().iter().any(|tensor| tensor.dynamic == Dynamic::Rank) => {
            Some("wants a shape for each graph input, although the format and the runtimes do without")
        }
        () if Profile::of(case).all.has(Feature::HugeAttribute) => Some("may overflow on an attribute of this size"),
        () => None,
    }
}
