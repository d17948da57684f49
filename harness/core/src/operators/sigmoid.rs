//! Sigmoid and Tanh.

use super::Operator;

/// The specification gives them no accuracy. The usual polynomials are 30 times closer than this.
const ERROR: f64 = 1.0 / 32768.0;

pub const OPERATORS: &[Operator] = &[
    Operator {
        name: "Sigmoid",
        compute: |call| call.approximate(ERROR, |x| 1.0 / (1.0 + (-x).exp())),
        python: "
def Sigmoid(x):
    return 1 / (1 + np.exp(-x))",
        samples: &[""],
        ..Operator::PLAIN
    },
    Operator {
        name: "Tanh",
        compute: |call| call.approximate(ERROR, f64::tanh),
        python: "Tanh = np.tanh",
        samples: &[""],
        ..Operator::PLAIN
    },
];
