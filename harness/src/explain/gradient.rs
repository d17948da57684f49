//! One element of a gradient, worked out the way a person would on paper.

use crate::judge::show_shape;
use convict_core::backward::Gradient;
use convict_core::oracle::{Adjoint, Expected, Oracle};
use convict_core::schema::Reduce;
use convict_core::{join, unravel};

/// How many terms are spelt out.
const SHOWN: usize = 12;

pub fn worked(oracle: &Oracle, adjoint: &Adjoint, position: Option<i64>) -> Vec<String> {
    let (name, outputs, show) =
        (adjoint.gradient.output(), &oracle.node.plan.shape, |value| oracle.output_type.show(value));
    let mut lines = vec![format!("so dy is {}, and {name} is {}", show_shape(outputs), show_shape(&oracle.shape))];
    let Some(position) = position else { return lines };
    lines.push(format!("{name}[{}] gets:", join(unravel(position, &oracle.shape), ",")));
    let mut terms = Vec::new();
    adjoint.for_each_term(|term| terms.extend((term.at == position).then_some(term)));
    for term in terms.iter().take(SHOWN) {
        let (at, value) = (join(unravel(term.position, outputs), ","), adjoint.incoming.at(term.position));
        lines.push(format!("  dy[{at}] = {}, times {}", show(value), show(oracle.output_type.round(term.factor))));
    }
    lines.extend(terms.len().checked_sub(SHOWN + 1).map(|rest| format!("  and {} more terms", rest + 1)));
    lines.push(match oracle.at(position) {
        Expected::Value { value, .. } if terms.is_empty() => format!("nothing, which leaves {}", show(value)),
        Expected::Value { value, .. } => format!("these add up to {}", show(value)),
        Expected::Between { value, .. } => {
            format!("that is {}, if the first of equal maxima wins each window", show(value))
        }
        Expected::Undefined | Expected::Unjudged => "it has no value that can be judged".into(),
    });
    lines
}

/// What defines it.
pub fn rule(adjoint: &Adjoint, reduce: Reduce) -> &'static str {
    match (adjoint.gradient, reduce) {
        (Gradient::Bias, _) => "The gradient of a bias is the sum of the gradients of its filter's outputs.",
        (Gradient::Weights, _) => {
            "The gradient of a weight is the sum of each output's gradient times the input that the weight met there."
        }
        (_, Reduce::Dot) => {
            "The gradient of an input is the sum of each output's gradient times the weight that the input met there."
        }
        (_, Reduce::Max) => {
            "Each output's gradient goes to the largest element of its window. Equal maxima may give it to any one of them, or share it evenly."
        }
        (_, Reduce::Mean) => "Each output's gradient, divided by its divisor, goes to each input of its window.",
        (_, Reduce::Norm) => {
            "Each output's gradient goes to each input x of its window, times sign(x) (|x| / norm)^(p - 1)."
        }
        (_, Reduce::Scatter) => "Each input gets the gradient of the output that its index names.",
    }
}
