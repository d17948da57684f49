//! Abs and Neg.

use super::Operator;

pub const OPERATORS: &[Operator] = &[
    Operator {
        name: "Abs",
        compute: |call| call.map(|x| x.through(f64::abs)),
        python: "Abs = np.abs",
        ..Operator::PLAIN
    },
    Operator { name: "Neg", compute: |call| call.map(|x| -x), python: "Neg = np.negative", ..Operator::PLAIN },
];
