//! What a window node makes of given operands.

mod adjoint;
mod alternatives;
mod narrow;
mod quick;
mod routing;
mod scatter;
mod value;

pub use adjoint::{Adjoint, Term};
pub use routing::Routed;
pub use value::{TRANSFORM_ROUNDINGS, WindowOracle, gamma};
