//! The cargo-fuzz targets, each of which reads bytes as cases of its own kind.

use super::{Generator, Qdq, Tier};
use crate::Op;

crate::named_enum! {
    pub enum FuzzTarget {
        MaxPool = "maxpool",
        AvgPool = "avgpool",
        Conv = "conv",
        LargeConv = "large_conv",
        /// ConvTranspose, LpPool, the global pools and MaxUnpool.
        Siblings = "siblings",
        /// QLinearConv, ConvInteger, and every other operator between DequantizeLinear and QuantizeLinear.
        Quantised = "quantised",
        Networks = "networks",
        /// Backward passes, and the rest that no ONNX model can express.
        Calls = "calls",
    }
}

impl FuzzTarget {
    pub fn generator(self) -> Generator {
        let siblings: Vec<Op> = Op::ALL
            .iter()
            .copied()
            .filter(|op| !Op::CORE.contains(op) && !op.schema().integer && op.is_onnx())
            .collect();
        let (ops, tier): (&[Op], _) = match self {
            Self::MaxPool => (&[Op::MaxPool], Tier::Small),
            Self::AvgPool => (&[Op::AveragePool], Tier::Small),
            Self::Conv => (&[Op::Conv], Tier::Small),
            Self::LargeConv => (&[Op::Conv], Tier::Large),
            Self::Siblings => (&siblings, Tier::Small),
            Self::Quantised => (Op::ALL, Tier::Small),
            Self::Networks => (Op::ALL, Tier::Networks),
            Self::Calls => (Op::ALL, Tier::Calls),
        };
        let mut generator = Generator::new(ops, tier).with_neighbours();
        generator.narrowing.qdq = match self {
            Self::Quantised => Qdq::Always,
            Self::Networks | Self::Calls => Qdq::Sometimes,
            _ => Qdq::Never,
        };
        generator
    }
}
