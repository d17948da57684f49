//! Says why an answer is wrong: the failing window worked by hand, and the misreadings that give that answer.

mod misreading;
mod worked;

pub use misreading::{SWALLOWED, UNWRITTEN, misreadings};
pub use worked::{rule, taps, worked};
