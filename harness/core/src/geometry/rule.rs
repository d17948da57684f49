//! The rules that make a node invalid.

crate::named_enum! {
    pub enum Rule {
        Type = "type not in the opset",
        Attribute = "attribute not in the opset",
        Indices = "Indices not in the opset",
        InputRank = "input without a spatial axis",
        KernelMissing = "kernel_shape missing",
        KernelLength = "kernel_shape of the wrong length",
        StridesLength = "strides of the wrong length",
        DilationsLength = "dilations of the wrong length",
        PadsLength = "pads of the wrong length",
        KernelSize = "kernel extent below 1",
        StrideSize = "stride below 1",
        DilationSize = "dilation below 1",
        NegativePad = "negative pad",
        UnknownAutoPad = "unknown auto_pad",
        PadsWithAutoPad = "pads together with auto_pad",
        WeightRank = "weights of another rank than the input",
        KernelMismatch = "kernel_shape differs from the weights",
        GroupSize = "group below 1",
        Channels = "channels differ from the weights times group",
        Filters = "filters not divisible by group",
        Bias = "bias not one value per filter",
        NegativeOutput = "negative output size",
        OutputPaddingLength = "output_padding of the wrong length",
        OutputPaddingSize = "output_padding out of range",
        OutputShapeLength = "output_shape of the wrong length",
        IndexRange = "index outside the output",
        OutputOverflow = "output size of 2^63 or more",
        /// No ONNX model can break these two.
        PaddingModeSize = "pad too wide for its padding_mode",
        GradientShape = "gradient of another shape than the output",
    }
}

impl Rule {
    pub const OF_ONNX: &[Self] = Self::ALL.split_at(Self::PaddingModeSize as usize).0;

    /// What the specification requires, and where it says so.
    pub fn requirement(self) -> &'static str {
        match self {
            Self::Type => "The type constraint T lists the element types that this version accepts.",
            Self::Attribute => "A node may carry only the attributes that its version of the operator defines.",
            Self::Indices => "A node may have only the outputs that its version of the operator defines.",
            Self::InputRank => "X is laid out as batch, channels and at least one spatial axis.",
            Self::KernelMissing => "kernel_shape is a required attribute.",
            Self::KernelLength => "kernel_shape holds one extent for each spatial axis.",
            Self::StridesLength => "strides holds one value for each spatial axis.",
            Self::DilationsLength => "dilations holds one value for each spatial axis.",
            Self::PadsLength => "pads holds a begin and an end value for each spatial axis.",
            Self::KernelSize => "kernel_shape gives the kernel's extents, and a window needs at least one tap.",
            Self::StrideSize => "The output size divides by the stride, which must be positive.",
            Self::DilationSize => "A dilation is the distance between taps, which must be positive.",
            Self::NegativePad => "pads must be 0 or more.",
            Self::UnknownAutoPad => "auto_pad is one of NOTSET, SAME_UPPER, SAME_LOWER and VALID.",
            Self::PadsWithAutoPad => "pads may not be used together with auto_pad.",
            Self::WeightRank => "W has one kernel extent for each spatial axis of X.",
            Self::KernelMismatch => "kernel_shape describes the kernel that W holds.",
            Self::GroupSize => "group is the number of groups that the channels are divided into.",
            Self::Channels => "The channels of X must match those that W and group describe.",
            Self::Filters => "The filters of W are divided evenly into groups.",
            Self::OutputPaddingLength => "output_padding holds one value for each spatial axis.",
            Self::OutputPaddingSize => "Each output_padding is 0 or more, and less than its stride or its dilation.",
            Self::OutputShapeLength => "output_shape gives an extent for each spatial axis.",
            Self::IndexRange => "Each index names an element of the flattened output.",
            Self::OutputOverflow => {
                "An extent is a signed 64-bit number, and the formula gives a larger one for this node."
            }
            Self::PaddingModeSize => "A reflected pad is shorter than the input, and a circular one is no longer.",
            Self::GradientShape => "The gradient of an output has the shape of that output.",
            Self::Bias => "B is one-dimensional, with a value for each filter.",
            Self::NegativeOutput => "The formula for the output size gives a negative number for this node.",
        }
    }
}
