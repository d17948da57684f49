//! The oracle: what the ONNX specification says that a case gives. It shares no code with any backend.

mod axis;
mod plan;
mod reading;
mod rule;
mod value;
mod window;

pub use axis::{Axis, Padding};
pub use plan::Plan;
pub use reading::Reading;
pub use rule::Rule;
pub use value::{Expected, Oracle};
pub use window::Window;
