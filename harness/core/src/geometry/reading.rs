//! The places where the specification is silent or contradicts itself, and the reading that the oracle takes.

crate::named_enum! {
    /// Taking one of the alternatives that these list is `ambiguous`. Anything else is `wrong`.
    pub enum Reading {
        DroppedWindow = "ceil_mode window that starts past the input",
        ValidCeil = "VALID with ceil_mode",
        NegativeSamePad = "SAME with a negative total pad",
        EmptyWindow = "window with no input element",
        Nan = "NaN in a MaxPool window",
        WeightOnPadding = "non-finite weight on padding",
        Subnormal = "subnormal values",
        EmptyTensor = "empty input or output",
        LongOutput = "output_shape longer than the windows reach",
        OldSplit = "ConvTranspose's own pads before opset 11",
        WideOutputPadding = "output_padding of a stride or more",
        UnpoolShape = "MaxUnpool with another output_shape",
        RepeatedIndex = "an index that is repeated",
        Tie = "a tie that is not rounded to even",
        NarrowSum = "a long sum kept in a narrow type",
        NanActivation = "NaN in an activation",
        OpenClip = "an infinity in a Clip with a bound left out",
        Regrouped = "a non-finite weight behind arithmetic",
        SameOutputPadding = "SAME with output_padding",
    }
}

impl Reading {
    /// What is unclear, and what the oracle does.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::DroppedWindow => {
                "Before opset 22 the formula keeps a last window that starts past the input, and from 22 the text \
                 drops it without saying whether floor mode does too, or what happens when there are several. The \
                 oracle drops the last one only, and only with ceil_mode."
            }
            Self::SameOutputPadding => {
                "The text gives SAME the size input x stride, and ONNX's shape inference adds output_padding to that. \
                 The oracle follows the text."
            }
            Self::ValidCeil => {
                "The formula for VALID gives the same size with and without ceil_mode, although the attribute's \
                 description promises a ceiling. The oracle follows the formula."
            }
            Self::NegativeSamePad => {
                "The formula for SAME padding can give a negative pad, which pads forbids. The oracle uses 0, and \
                 in ConvTranspose adds the extra outputs at the end."
            }
            Self::EmptyWindow => {
                "Any pad of 0 or more is allowed, so a window can hold no input element, and the text gives such a \
                 window no value. Neither refusing the node nor answering is provably wrong."
            }
            Self::LongOutput => {
                "Such an output_shape gives a negative total pad, and the text does not say how that is halved, or \
                 whether it is allowed. The oracle adds the extra outputs at the end, as ONNX's node tests do."
            }
            Self::OldSplit => {
                "Version 1 of ConvTranspose puts the odd pad at one end in its formula and at the other under auto_pad, \
                 and has SAME keep the input's size. The oracle follows version 11."
            }
            Self::WideOutputPadding => {
                "output_padding must be less than the \"stride/dilation\", and before opset 11 has no limit. The oracle \
                 accepts what is less than either."
            }
            Self::UnpoolShape => {
                "The text has the indices count in the tensor that was pooled, which has output_shape. ONNX's node test \
                 counts them in the default shape, and pads the result. The oracle follows the text."
            }
            Self::RepeatedIndex => {
                "The text does not say which of two values for one output stands. The oracle takes the last."
            }
            Self::Tie => {
                "The value lies exactly between two integers. QuantizeLinear rounds it to the even one and then adds the \
                 zero point, but nothing says in which order a fused or an integer operator scales, adds and rounds."
            }
            Self::NarrowSum => {
                "The text does not say in which type a sum is kept. Kept in the element type, a long one stalls once its \
                 terms fall below half an ulp, or overflows. The oracle keeps it in a wider type."
            }
            Self::NanActivation => {
                "The text does not say what a maximum or a minimum makes of NaN. The oracle keeps it, and the \
                 alternative is a bound: 0 for a Relu."
            }
            Self::OpenClip => {
                "A bound that is left out stands for no bound, but its default is the type's last finite value. The \
                 oracle keeps the infinity."
            }
            Self::Regrouped => {
                "An optimiser may multiply a sum out, and an infinite weight then gives NaN. The oracle computes each \
                 node in turn."
            }
            Self::Nan => "The text does not say how NaN compares. The oracle lets NaN win its window.",
            Self::WeightOnPadding => {
                "The text does not say whether padding is multiplied or skipped. The oracle multiplies, so an \
                 infinite or NaN weight on padding gives NaN. In ConvTranspose it skips the taps that meet no input."
            }
            Self::Subnormal => "The text does not say whether subnormal values may be flushed. The oracle keeps them.",
            Self::EmptyTensor => {
                "The text does not say whether an extent may be 0. The oracle accepts a refusal, or a tensor of the \
                 shape that the formula gives."
            }
        }
    }
}
