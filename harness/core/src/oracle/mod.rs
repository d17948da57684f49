//! The oracle: what the ONNX specification says that a case gives. It shares no code with any backend.

mod alternatives;
mod chain;
mod elementwise;
mod narrow;
mod quantised;
mod saturation;
mod scatter;
mod value;

pub use crate::geometry::{Axis, Padding, Plan, Reading, Rule, Taps, Window};
pub use value::{Expected, Oracle};
