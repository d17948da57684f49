//! Replaces an axis outright by the simplest one that has fewer features.
//!
//! Changing one number at a time gets stuck, because most features hang on a relation between several. These
//! candidates are also the same for every case with the same features, which makes minimal cases canonical.

use super::candidates::FREE;
use crate::edit::{AxisParams, Edit};
use crate::features::{Features, of_axis};
use convict_core::Case;
use convict_core::oracle::Plan;
use convict_core::schema::Form;
use std::collections::HashMap;

/// How many candidates one axis gets. It bounds this pass at under a second on OpenVINO.
const TRIES: usize = 24;

/// Breaks ties between equal sums, so that every axis has its own place in the order.
pub fn weight(params: &AxisParams) -> i64 {
    let AxisParams { size, kernel, stride, dilation, pad_begin, pad_end } = *params;
    [(size, 64), (kernel, 65), (stride, 67), (dilation, 71), (pad_begin, 79), (pad_end, 95)]
        .iter()
        .map(|(number, weight)| number.abs() * weight)
        .sum()
}

pub fn alternatives(case: &Case, any_features: bool) -> Vec<Case> {
    let Some(plan) = Plan::new(case)
        .ok()
        .filter(|plan| !plan.is_large() && !matches!(case.op().schema().form, Form::Global | Form::Adaptive))
    else {
        return vec![];
    };
    let mut candidates = Vec::new();
    for (nth, axis) in plan.axes.iter().enumerate() {
        let (own, present) = (case.axis_params(nth), of_axis(axis));
        let allowed = present | FREE.iter().copied().collect();
        let most_pad = if case.node.has_explicit_pads() { 3 } else { 0 };
        let mut simplest: HashMap<Features, AxisParams> = HashMap::new();
        for params in all_params(&own, most_pad) {
            let geometry = params.axis(axis);
            let features = of_axis(&geometry);
            let simpler = (features.len(), weight(&params)) < (present.len(), weight(&own));
            if simpler && geometry.out >= axis.out.min(1) && (any_features || allowed.includes(features)) {
                let best = simplest.entry(features).or_insert(params);
                *best = std::cmp::min_by_key(*best, params, weight);
            }
        }
        let mut ordered: Vec<_> = simplest.into_iter().collect();
        ordered.sort_by_key(|(features, params)| (features.len(), weight(params), *features));
        candidates.extend(
            ordered.into_iter().take(TRIES).map(|(_, params)| case.with(|case| case.set_axis_params(nth, params))),
        );
    }
    candidates
}

/// Every small axis whose kernel, stride and dilation are no larger than `limit`'s.
fn all_params(limit: &AxisParams, most_pad: i64) -> Vec<AxisParams> {
    let mut all_params = Vec::new();
    for kernel in 1..=limit.kernel.min(4) {
        for stride in 1..=limit.stride.min(4) {
            for dilation in 1..=limit.dilation.min(3) {
                for pads in 0..(most_pad + 1) * (most_pad + 1) {
                    let (pad_begin, pad_end) = (pads / (most_pad + 1), pads % (most_pad + 1));
                    all_params.extend((1..=6).map(|size| AxisParams {
                        size,
                        kernel,
                        stride,
                        dilation,
                        pad_begin,
                        pad_end,
                    }));
                }
            }
        }
    }
    all_params
}
