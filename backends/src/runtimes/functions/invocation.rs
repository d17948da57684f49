//! Which cases are one call of a public function of `torch.nn.functional`, that PyTorch itself would run.

use crate::runtimes::torch::mapping::{Call, Function};
use convict_core::features::{Feature, Profile};
use convict_core::oracle::Plan;
use convict_core::{Attr, Case, volume};
use serde::Serialize;
use serde_json::{Value, json};

const FAMILIES: [(Function, &str); 8] = [
    (Function::Conv, "conv"),
    (Function::ConvTranspose, "conv_transpose"),
    (Function::MaxPool, "max_pool"),
    (Function::AvgPool, "avg_pool"),
    (Function::LpPool, "lp_pool"),
    (Function::AdaptiveMaxPool, "adaptive_max_pool"),
    (Function::AdaptiveAvgPool, "adaptive_avg_pool"),
    (Function::MaxUnpool, "max_unpool"),
];

/// Every function that a file may define.
pub fn names() -> Vec<String> {
    FAMILIES.iter().flat_map(|(_, family)| (1..=3).map(move |axes| format!("{family}{axes}d"))).collect()
}

#[derive(Serialize)]
pub struct Invocation {
    pub name: String,
    /// Those after the case's operands, by position.
    pub arguments: Vec<Value>,
    /// The slots of the operands whose gradients are wanted.
    pub gradients: Vec<usize>,
    /// For `max_unpool`, whose indices count within a plane: the size of that.
    pub plane: Option<i64>,
}

impl Invocation {
    /// The call for `case`, or why it has none.
    pub fn of(case: &Case) -> Result<Self, String> {
        if !case.is_bare() {
            return Err("a function is one float node".into());
        }
        let plan = case.plan().map_err(|_| "a kernel gets no invalid node")?;
        let call = Call::of(case)?;
        let family = FAMILIES.iter().find(|(own, _)| *own == call.function).filter(|_| is_plain(case, &plan, &call));
        Ok(Self {
            name: format!("{}{}d", family.ok_or("it is no plain call of torch.nn.functional")?.1, call.axes()),
            arguments: arguments(case, &call),
            gradients: call.gradients.iter().map(|&own| own as usize).collect(),
            plane: (call.function == Function::MaxUnpool).then(|| volume(&call.output_size)),
        })
    }
}

/// Whether its right answer is beyond doubt, and it asks for nothing that only libtorch's insides have.
fn is_plain(case: &Case, plan: &Plan, call: &Call) -> bool {
    let has = |feature| Profile::of(case).all.has(feature);
    let is_unsettled = case.has_undefined() || has(Feature::Pad) && has(Feature::NonFiniteWeights);
    let is_odd = plan.is_empty() || is_unsettled || has(Feature::HugeAttribute);
    // `max_unpool` checks the output's size against the one that its window gives.
    let has_other_size = call.function == Function::MaxUnpool
        && (case.node.attrs.contains_key(&Attr::OutputShape) || plan.axes.iter().any(|a| a.pad_begin != a.pad_end));
    // PyTorch refuses it, even where a dilation widens the kernel.
    let is_limited = case.node.weights.is_none()
        && call.function != Function::MaxUnpool
        && plan.axes.iter().any(|axis| axis.pad_begin > axis.kernel / 2);
    !(is_odd || has_other_size || is_limited || call.is_direct || call.padded.is_some())
}

fn arguments(case: &Case, call: &Call) -> Vec<Value> {
    let Call { kernel, stride, padding, dilation, output_padding, output_size, groups, ceil_mode, p, .. } = call;
    let own = match call.function {
        Function::Conv if call.is_same && !has_even_pads(case) => json!([stride, "same", dilation, groups]),
        Function::Conv => json!([stride, padding, dilation, groups]),
        Function::ConvTranspose => json!([stride, padding, output_padding, groups, dilation]),
        Function::MaxPool => json!([kernel, stride, padding, dilation, ceil_mode]),
        Function::AvgPool => json!([kernel, stride, padding, ceil_mode, call.count_include_pad]),
        Function::LpPool if call.axes() == 1 => json!([p, kernel[0], stride, ceil_mode]),
        Function::LpPool => json!([p, kernel, stride, ceil_mode]),
        Function::MaxUnpool => json!([kernel, stride, padding, output_size]),
        _ => json!([output_size]),
    };
    let no_bias = (case.node.weights.is_some() && case.node.bias.is_none()).then_some(Value::Null);
    let last = call.divisor_override.map(Value::from).or(call.has_indices.then_some(true.into()));
    no_bias.into_iter().chain(own.as_array().into_iter().flatten().cloned()).chain(last).collect()
}

fn has_even_pads(case: &Case) -> bool {
    case.plan().is_ok_and(|plan| plan.axes.iter().all(|axis| axis.pad_begin == axis.pad_end))
}
