//! Says why an answer is wrong: the failing window worked by hand, and the misreadings that give that answer.

mod checker;
mod gradient;
mod misreading;
mod rule;
mod worked;

pub use checker::{checker_objection, general_limit, hostile_objection, is_shortened};
pub use misreading::{SATURATED, STRAY_STEPS, SWALLOWED, UNEVEN_TIE, UNWRITTEN, misreadings};
pub use rule::{convention, rule};
pub use worked::{taps, worked};
