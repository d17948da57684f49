//! Which features the models that people run have.

use super::Feature::{self, *};
use super::Features;

/// Exporters, quantisers and trained models give none of these.
const EXOTIC: [Feature; 30] = [
    StorageOrder,
    HighP,
    PadGeKernel,
    KernelPastInput,
    EmptyWindow,
    PadCrop,
    OtherConstant,
    Widened,
    FedConstants,
    FedWeights,
    FedBias,
    NegativeScale,
    PerChannel,
    OtherOutputType,
    HugeAttribute,
    UndeclaredRank,
    Gaps,
    FreeStrides,
    Sse41,
    F64,
    Before7,
    Lowest,
    Highest,
    NonFinite,
    NegInf,
    PosInf,
    Nan,
    Subnormal,
    NonFiniteWeights,
    HugeScale,
];

/// They give these, but most models have none.
const SELDOM: [Feature; 22] = [
    ThreeAxes,
    Indices,
    OutputShape,
    OtherP,
    SameLower,
    Overhang,
    DroppedWindow,
    NegativeSamePad,
    PadBefore,
    MulBefore,
    AddBefore,
    ClipBefore,
    UnaryBefore,
    SecondOutput,
    ZeroPointAbsent,
    UnsignedWeights,
    FloatBias,
    BF16,
    ComputedWeights,
    TinyScale,
    Bits4,
    Bits16,
];

impl Features {
    pub fn is_ordinary(self) -> bool {
        !EXOTIC.iter().any(|&one| self.has(one))
    }

    /// How many of them few models have.
    pub fn count_seldom(self) -> usize {
        SELDOM.iter().filter(|&&one| self.has(one)).count()
    }
}
