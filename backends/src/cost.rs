//! What a big case will cost, estimated before it runs.

use convict_core::oracle::Plan;
use convict_core::{Case, Data, Recipe, volume};
use std::time::Duration;

pub fn input_bytes(case: &Case) -> u64 {
    volume(&case.x) as u64 * case.dtype.bytes() as u64
}

pub fn output_bytes(case: &Case, plan: &Plan) -> u64 {
    plan.outputs() as u64 * (case.output_type().bytes() as u64 + if case.node.indices { 8 } else { 0 })
}

/// The bytes of the case's own tensors that are resident. A sparse input is nearly all holes.
pub fn resident_inputs(case: &Case) -> u64 {
    let sparse = matches!(case.data, Data::Recipe(Recipe::Sparse, _));
    let dense = case.tensors().into_iter().skip(usize::from(sparse));
    dense.map(|tensor| tensor.bytes()).sum()
}

/// One core's time for a runtime that takes its slow path: a scalar loop over every term, at a nanosecond each,
/// and a copy of each tensor, at a nanosecond a byte.
pub fn time(case: &Case, plan: &Plan) -> Duration {
    // A pool has no work to do on padding, however wide its kernel is.
    let each = if case.node.weights.is_some() { plan.terms() } else { plan.terms().min(plan.plane()) };
    let terms = plan.outputs().saturating_mul(each) as u64;
    Duration::from_nanos(terms.saturating_add(input_bytes(case) + output_bytes(case, plan)))
}

/// What a layer or a network gets beyond the time limit. A kernel behind the CUDA shim takes up to 100 ns for a term,
/// and a backend that `is_interpreted` may run a loop in Python for each output.
pub fn allowance(case: &Case, is_interpreted: bool) -> Duration {
    let of_window = |window: &Case| {
        let plan = window.plan().ok().filter(|plan| plan.is_layer() || case.network.is_some())?;
        Some(
            time(window, &plan) * 100
                + Duration::from_micros(if is_interpreted { 200 * plan.outputs() as u64 } else { 0 }),
        )
    };
    case.windows().iter().filter_map(of_window).sum()
}

pub fn physical_memory() -> u64 {
    let machine = rustix::system::sysinfo();
    machine.totalram * u64::from(machine.mem_unit)
}

/// Bytes as people read them, such as `2.1 GB`.
pub fn show_bytes(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}
