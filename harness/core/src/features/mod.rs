//! What a case has, in words that a trigger can be made of. No feature here describes any particular bug.

mod graph;
mod network;
mod ordinary;
mod profile;
mod quantity;
mod set;

pub use graph::of_padded_axes;
pub use profile::{Profile, of_axis, of_isa, of_size};
pub use quantity::{Quantity, Threshold, Unit, cells};
pub use set::Features;

crate::named_enum! {
    /// The names are stored in findings and hashed into their ids: add new ones, and never change one.
    pub enum Feature {
        TwoAxes = "2 or more axes",
        ThreeAxes = "3 axes",
        Batch = "batch > 1",
        Channels = "channels > 1",
        Channels4 = "channels >= 4",
        Channels16 = "channels >= 16",
        Filters = "filters > 1",
        Filters4 = "filters >= 4",
        Filters16 = "filters >= 16",
        Groups = "groups",
        Depthwise = "depthwise",
        Bias = "bias",
        Same = "SAME padding",
        SameLower = "SAME_LOWER",
        Valid = "VALID padding",
        CeilMode = "ceil_mode",
        CountIncludePad = "count_include_pad",
        Indices = "Indices",
        StorageOrder = "storage_order=1",
        OutputShape = "output_shape",
        OtherP = "p other than 2",
        HighP = "p > 2",

        Long = "axis longer than 1",
        Wide = "axis of 16 or more",
        Kernel = "kernel > 1",
        LongKernel = "kernel of 40 or more",
        Stride = "stride > 1",
        Dilation = "dilated axis",
        Pad = "padding",
        BeginPad = "begin pad",
        EndPad = "end pad",
        UnevenPads = "uneven pads",
        PadGeKernel = "pad >= kernel",
        KernelPastInput = "kernel larger than the input",
        SeveralWindows = "several windows",
        Overhang = "ceil overhang",
        DroppedWindow = "last window starts past the input",
        EmptyWindow = "window with no input element",
        NegativeSamePad = "negative SAME pad",
        OutputPadding = "output_padding",

        PadBefore = "Pad before",
        PadFill = "Pad that is not zeros",
        PadCrop = "Pad that crops",
        MulBefore = "Mul before",
        AddBefore = "Add before",
        PoolBefore = "MaxPool before",
        NormalisationAfter = "BatchNormalization after",
        MulAfter = "Mul after",
        AddAfter = "Add after",
        ReluAfter = "Relu after",
        ClipAfter = "Clip after",
        ChannelConstant = "constant along the channels",
        OtherConstant = "constant along another axis",

        ReluBefore = "Relu before",
        ClipBefore = "Clip before",
        NormalisationBefore = "BatchNormalization before",
        UnaryBefore = "Abs, Neg or LeakyRelu before",
        UnaryAfter = "Abs, Neg or LeakyRelu after",
        Inverse = "Sub or Div",
        ConstantFirst = "the constant comes first",
        Widened = "a constant widens its input",
        SecondInput = "a second graph input",
        SecondInputDynamic = "a second graph input of dynamic shape",
        FedConstants = "constants as inputs",
        SecondOutput = "an intermediate is a graph output",
        Quantised = "quantised",
        Requantised = "QuantizeLinear after",
        InputZeroPoint = "input zero point",
        WeightZeroPoint = "weight zero point",
        OutputZeroPoint = "output zero point",
        ZeroPointAbsent = "zero point absent",
        OtherScale = "scale other than 1",
        NegativeScale = "negative scale",
        PerFilter = "weights quantised for each filter",
        PerChannel = "activations quantised for each channel",
        UnsignedWeights = "uint8 weights",
        OtherOutputType = "output of another type",
        BiasScale = "bias with its own scale",
        FloatBias = "float bias",
        HugeAttribute = "attribute around 2^31 or beyond",
        ExplicitDefault = "an attribute that could be left out",
        FedWeights = "weights as an input",
        FedBias = "bias as an input",
        Dynamic = "dynamic shape",
        DynamicAxes = "dynamic spatial axes",
        UndeclaredRank = "undeclared rank",
        ChannelsLast = "channels-last",
        PrefersNchw = "NCHW preferred",
        NoOneDnn = "oneDNN off",
        Gaps = "tensor with gaps",
        WeightsChannelsLast = "channels-last weights",
        FreeStrides = "free strides on axes of extent 1",
        NoVnni = "no VNNI",
        Avx2 = "at most AVX2",
        Sse41 = "at most SSE4.1",
        NotF32 = "not float32",
        F64 = "float64",
        Half = "16-bit float",
        BF16 = "bfloat16",
        Integer = "8-bit integer",
        I8 = "int8",
        After22 = "opset > 22",
        Before22 = "opset < 22",
        Before21 = "opset < 21",
        Before19 = "opset < 19",
        Before13 = "opset < 13",
        Before12 = "opset < 12",
        Before11 = "opset < 11",
        Before10 = "opset < 10",
        Before8 = "opset < 8",
        Before7 = "opset < 7",

        Negative = "negative values",
        Ties = "equal values",
        Real = "non-integer values",
        Lowest = "lowest value",
        Highest = "highest value",
        NonFinite = "non-finite values",
        NegInf = "-inf",
        PosInf = "+inf",
        Nan = "NaN",
        Subnormal = "subnormal values",
        NonFiniteWeights = "non-finite weights",

        Batch8 = "batch >= 8",
        Channels64 = "channels >= 64",
        Layer = "a real layer's size",
        Rerun = "a second run",
        Threads = "several threads",

        /// Only a call has these.
        Backward = "a backward pass",
        InputGradient = "the input's gradient",
        WeightGradient = "the weights' gradient",
        BiasGradient = "the bias's gradient",
        GradientChannelsLast = "a channels-last gradient",
        IndicesChannelsLast = "channels-last indices",
        IndicesChannelsFirst = "channels-first indices",
        UnevenWindows = "an output_size that does not divide the input",
        DivisorOverride = "divisor_override",
        PaddingMode = "padding_mode",
        Fbgemm = "the fbgemm engine",
        Qnnpack = "the qnnpack engine",
        OneDnnEngine = "the onednn engine",

        /// Only a graph that is no chain has these.
        Graph = "a graph",
        SeveralNodes = "several window nodes",
        Branch = "a tensor that is read twice",
        QuantisedBefore = "QuantizeLinear on the input",
        FloatWeights = "float weights on a quantised input",
        FloatInput = "quantised weights on a float input",
        ComputedWeights = "nodes on the weights",
        TinyScale = "a tiny scale",
        HugeScale = "a huge scale",
        Bits4 = "4-bit integer",
        Bits16 = "16-bit integer",
    }
}

/// Each feature on the left makes those on its right go without saying.
const IMPLIES: &[(Feature, &[Feature])] = {
    use Feature::*;
    &[
        (ThreeAxes, &[TwoAxes]),
        (Channels4, &[Channels]),
        (Channels16, &[Channels4]),
        (Channels64, &[Channels16]),
        (Batch8, &[Batch]),
        (InputGradient, &[Backward]),
        (WeightGradient, &[Backward]),
        (BiasGradient, &[Backward, Bias]),
        (GradientChannelsLast, &[Backward]),
        (IndicesChannelsLast, &[Backward]),
        (IndicesChannelsFirst, &[Backward]),
        (PaddingMode, &[Pad, BeginPad, EndPad]),
        (Fbgemm, &[Quantised]),
        (Qnnpack, &[Quantised]),
        (OneDnnEngine, &[Quantised]),
        (Filters4, &[Filters]),
        (Filters16, &[Filters4]),
        (Groups, &[Channels, Filters]),
        (Depthwise, &[Groups]),
        (SameLower, &[Same]),
        // The pads are the formula's, not the user's.
        (Same, &[Pad, BeginPad, EndPad, KernelPastInput, PadGeKernel]),
        (StorageOrder, &[Indices]),
        (HighP, &[OtherP]),
        (OutputShape, &[Pad, BeginPad, EndPad, PadGeKernel]),
        (PadFill, &[PadBefore]),
        (PadCrop, &[PadBefore]),
        (BeginPad, &[Pad]),
        (EndPad, &[Pad]),
        (PadGeKernel, &[Pad, BeginPad, EndPad]),
        (Dilation, &[Kernel]),
        (KernelPastInput, &[Kernel]),
        (Overhang, &[CeilMode, Stride, Kernel]),
        (DroppedWindow, &[CeilMode, Stride, Pad, EndPad]),
        (FedBias, &[Bias]),
        (DynamicAxes, &[Dynamic]),
        (UndeclaredRank, &[DynamicAxes]),
        (LongKernel, &[Kernel, Wide]),
        (SecondInputDynamic, &[SecondInput]),
        (Quantised, &[Integer]),
        (Requantised, &[Quantised]),
        (InputZeroPoint, &[Quantised]),
        (WeightZeroPoint, &[Quantised]),
        (OutputZeroPoint, &[Quantised, Requantised]),
        (ZeroPointAbsent, &[Quantised]),
        (OtherScale, &[Quantised]),
        (NegativeScale, &[OtherScale, Negative]),
        (PerFilter, &[Quantised]),
        (PerChannel, &[Quantised]),
        (UnsignedWeights, &[Quantised]),
        (OtherOutputType, &[Quantised, Requantised]),
        (BiasScale, &[Quantised, Bias]),
        (FloatBias, &[Quantised, Bias]),
        (Avx2, &[NoVnni]),
        (Sse41, &[Avx2]),
        (F64, &[NotF32]),
        (Half, &[NotF32]),
        (BF16, &[Half]),
        (Integer, &[NotF32]),
        (I8, &[Integer]),
        (Before21, &[Before22]),
        (Before19, &[Before22, Before21]),
        (Before13, &[Before19]),
        (Before12, &[Before19, Before13]),
        (Before11, &[Before12]),
        (Before10, &[Before11]),
        (Before8, &[Before10]),
        (Before7, &[Before8]),
        (Lowest, &[Negative]),
        (NegInf, &[Negative, NonFinite]),
        (PosInf, &[NonFinite]),
        (Nan, &[NonFinite]),
    ]
};

/// These keep a shrink from wandering, but are accidents of a minimal case more often than causes.
const INCIDENTAL: &[Feature] = &[Feature::Long, Feature::SeveralWindows, Feature::UnevenPads, Feature::Graph];

impl Feature {
    pub fn is_opset(self) -> bool {
        (Self::After22..=Self::Before7).contains(&self)
    }

    /// Whether both are forms of one thing, as a begin pad and an end pad are of padding.
    pub fn is_like(self, other: Self) -> bool {
        let [own, other] = [self, other].map(|feature| Features::from_iter([feature]).widened());
        let pairs = [[Self::MulBefore, Self::AddBefore], [Self::MulAfter, Self::AddAfter]];
        !(own & other).is_empty() || pairs.into_iter().any(|pair| Features::from_iter(pair) == own | other)
    }
}

impl Features {
    /// With the features that go without saying.
    pub fn widened(self) -> Self {
        let wider = IMPLIES.iter().filter(|(feature, _)| self.has(*feature)).flat_map(|(_, implied)| *implied).copied();
        Some(self | wider.collect()).filter(|wider| *wider != self).map_or(self, Self::widened)
    }

    /// Those by which a runtime may come to skip its checks of a node.
    pub fn surroundings(self) -> Self {
        use Feature::*;
        self & [UndeclaredRank, PadBefore, Quantised, HugeAttribute].into_iter().collect()
    }

    /// Whether it names an operator of a graph, or something else that only a graph can have.
    pub fn is_about_a_graph(self) -> bool {
        self.operators().next().is_some() || self.iter().any(|feature| feature >= Feature::Graph)
    }

    /// Without the features that are incidental, or that go without saying.
    pub fn essential(self) -> Self {
        let implied = IMPLIES.iter().filter(|(feature, _)| self.has(*feature)).flat_map(|(_, implied)| *implied);
        self - implied.chain(INCIDENTAL).copied().collect()
    }
}
