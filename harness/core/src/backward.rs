//! A backward pass: the gradients of a node's operands, given that of its output.

use std::collections::BTreeSet;

/// The name of the output's gradient, which is an input of the pass.
pub const INCOMING: &str = "dy";

crate::named_enum! {
    /// In the order of the node's operands.
    pub enum Gradient {
        Input = "x",
        Weights = "w",
        Bias = "b",
    }
}

impl Gradient {
    /// Its name as an output.
    pub fn output(self) -> String {
        format!("d{self}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Backward {
    /// Those that are asked for.
    pub gradients: BTreeSet<Gradient>,
    /// By how much each axis of the incoming gradient is longer than the output's. Empty in a valid case.
    pub excess: Vec<i64>,
}

impl Backward {
    pub fn of(gradients: impl IntoIterator<Item = Gradient>) -> Self {
        Self { gradients: gradients.into_iter().collect(), excess: vec![] }
    }

    pub fn set_excess(&mut self, excess: Vec<i64>) {
        self.excess = if excess.iter().all(|&own| own == 0) { vec![] } else { excess };
    }
}
