//! What the oracle says of one output.

use crate::geometry::Reading;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Value {
        value: f64,
        tolerance: f64,
        /// The reading that the value rests on, where the text does not settle it.
        reading: Option<Reading>,
    },
    /// An error bound has reached over a rounding point on the way here. Anything from `low` to `high` is right.
    Between { value: f64, low: f64, high: f64, reading: Option<Reading> },
    /// A window with no input element, where the operator gives it no value.
    Undefined,
    /// The terms overflow the type, or are too many for its precision to bound the error.
    Unjudged,
}

impl Expected {
    pub fn exactly(value: f64) -> Self {
        Self::Value { value, tolerance: 0.0, reading: None }
    }

    /// Whether `actual` is right. −0 equals +0, and any NaN equals any other.
    pub fn allows(&self, actual: f64) -> bool {
        match *self {
            Self::Value { value, tolerance, .. } => {
                value == actual || value.is_nan() && actual.is_nan() || (value - actual).abs() <= tolerance
            }
            Self::Between { low, high, .. } => (low..=high).contains(&actual),
            Self::Undefined | Self::Unjudged => true,
        }
    }

    pub fn reading(&self) -> Option<Reading> {
        if let Self::Value { reading, .. } | Self::Between { reading, .. } = *self { reading } else { None }
    }

    pub fn value(&self) -> Option<f64> {
        match *self {
            Self::Value { value, .. } | Self::Between { value, .. } => Some(value),
            Self::Undefined | Self::Unjudged => None,
        }
    }
}
