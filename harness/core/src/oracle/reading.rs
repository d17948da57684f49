//! The places where the specification is silent or contradicts itself, and the reading that the oracle takes.

crate::named_enum! {
    /// Departing from one of these is `ambiguous`, never `wrong`.
    pub enum Reading {
        DroppedWindow = "ceil_mode window that starts past the input",
        ValidCeil = "VALID with ceil_mode",
        NegativeSamePad = "SAME with a negative total pad",
        EmptyWindow = "window with no input element",
        Nan = "NaN in a MaxPool window",
        WeightOnPadding = "non-finite weight on padding",
        Subnormal = "subnormal values",
        EmptyTensor = "empty input or output",
    }
}

impl Reading {
    /// What is unclear, and what the oracle does.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::DroppedWindow => {
                "Before opset 22 the formula keeps a last window that starts past the input, and from 22 the text \
                 drops it without saying what happens when there are several. The oracle drops the last one only."
            }
            Self::ValidCeil => {
                "The formula for VALID gives the same size with and without ceil_mode, although the attribute's \
                 description promises a ceiling. The oracle follows the formula."
            }
            Self::NegativeSamePad => {
                "The formula for SAME padding can give a negative pad, which pads forbids. The oracle uses 0."
            }
            Self::EmptyWindow => {
                "Any pad of 0 or more is allowed, so a window can hold no input element, and the text gives such a \
                 window no value. Neither refusing the node nor answering is provably wrong."
            }
            Self::Nan => "The text does not say how NaN compares. The oracle lets NaN win its window.",
            Self::WeightOnPadding => {
                "The text does not say whether padding is multiplied or skipped. The oracle multiplies, so an \
                 infinite or NaN weight on padding gives NaN."
            }
            Self::Subnormal => "The text does not say whether subnormal values may be flushed. The oracle keeps them.",
            Self::EmptyTensor => {
                "The text does not say whether an extent may be 0. The oracle accepts a refusal, or a tensor of the \
                 shape that the formula gives."
            }
        }
    }
}
