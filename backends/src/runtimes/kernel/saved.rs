//! What a pool's forward pass would have saved for its backward pass.

use convict_core::oracle::Oracle;
use convict_core::schema::Reduce;
use convict_core::{Case, DType};

pub fn has_indices(case: &Case) -> bool {
    case.backward.is_some() && case.op().schema().reduce == Reduce::Max
}

/// The elements of y, and then those of a max pool's indices, each with their type. Any other case has none.
pub fn saved(case: &Case) -> Vec<(DType, Vec<f64>)> {
    let is_a_pool = case.backward.is_some() && case.node.weights.is_none();
    let Some(Ok(node)) = is_a_pool.then(|| Oracle::new(case).map(|own| own.node)) else { return vec![] };
    let all = || 0..node.plan.outputs();
    let y = all().map(|at| node.at(at).value().unwrap_or(f64::NAN)).collect();
    let indices = || all().map(|at| node.offset_of_maximum(at).unwrap_or(0) as f64).collect();
    [(case.dtype, y)].into_iter().chain(has_indices(case).then(|| (DType::I64, indices()))).collect()
}
