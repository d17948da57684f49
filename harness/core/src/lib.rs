//! Cases and the oracle: pure code with no I/O, used by the harness and by the workers.
//!
//! This API is internal. What convict promises is its command line and its stored files.

#![forbid(unsafe_code)]

pub mod answer;
pub mod backward;
pub mod case;
pub mod data;
pub mod dtype;
mod dynamic;
pub mod edit;
mod evaluate;
mod expected;
pub mod features;
pub mod generate;
mod geometry;
pub mod graph;
mod limits;
mod line;
mod lower;
pub mod neighbour;
mod network;
pub mod onnx;
mod operands;
pub mod operators;
pub mod oracle;
pub mod probes;
pub mod proto;
pub mod quantisation;
pub mod random;
pub mod recipe;
mod rerun;
pub mod schema;
pub mod tensor;
mod window;

pub use answer::{Answer, Outcome};
pub use case::{AutoPad, Case, Hint, Isa, Node, Operand, PaddingMode};
pub use dtype::DType;
pub use dynamic::Dynamic;
pub use line::statement;
pub use neighbour::Neighbour;
pub use recipe::{Data, Recipe};
pub use schema::{Attr, Op};

/// Defines a field-less enum with the name that each variant has in text.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $vis:vis enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $vis enum $name { $($(#[$doc])* #[serde(rename = $text)] $variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),+ }
            }

            /// As `parse`, without the cost of an error's text.
            pub fn named(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|one| one.name().eq_ignore_ascii_case(text.trim()))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        /// Ignores letter case.
        impl std::str::FromStr for $name {
            type Err = anyhow::Error;

            fn from_str(text: &str) -> anyhow::Result<Self> {
                Self::named(text).ok_or_else(|| {
                    anyhow::anyhow!("`{}` is not one of {}", $crate::abridge(text, 60), $crate::join(Self::ALL, ", "))
                })
            }
        }
    };
}

/// The items as text, with `separator` between them.
pub fn join<T: std::fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// At most `limit` characters of `text`, with an ellipsis where it was cut.
pub fn abridge(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The number of elements of a shape. Saturates, and counts a negative extent as none.
pub fn volume(shape: &[i64]) -> i64 {
    shape.iter().fold(1, |product: i64, &extent| product.saturating_mul(extent.max(0)))
}

/// The coordinates of the element at row-major offset `flat`.
pub fn unravel(mut flat: i64, shape: &[i64]) -> Vec<i64> {
    let mut coordinates = vec![0; shape.len()];
    for (coordinate, &extent) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = flat % extent.max(1);
        flat /= extent.max(1);
    }
    coordinates
}

/// The least value in `low + 1..=high` that satisfies `holds`, given that `high` does and that larger ones do too.
pub fn least(mut low: i64, mut high: i64, holds: impl Fn(i64) -> bool) -> i64 {
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle }
    }
    high
}
