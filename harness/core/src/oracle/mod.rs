//! The oracle: what the ONNX specification says that a case gives. It shares no code with any backend.

mod axis;
mod chain;
mod plan;
mod reading;
mod rule;
mod scatter;
mod value;
mod window;

pub use axis::{Axis, Padding, Taps};
pub use plan::Plan;
pub use reading::Reading;
pub use rule::Rule;
pub(crate) use scatter::made_up_indices;
pub use value::{Expected, Oracle};
pub use window::Window;
