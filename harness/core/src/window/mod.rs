//! What a window node makes of given operands.

mod alternatives;
mod narrow;
mod quick;
mod scatter;
mod value;

pub use value::{TRANSFORM_ROUNDINGS, WindowOracle, gamma};
