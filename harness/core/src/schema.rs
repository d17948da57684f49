//! What each opset says that an operator takes: a table of the ONNX operator schemas.

use crate::DType;

/// The opset in which these operators last changed.
pub const LATEST: i64 = 22;
/// The newest opset known to leave them unchanged (ONNX 1.24).
pub const NEWEST_KNOWN: i64 = 29;

crate::named_enum! {
    pub enum Op {
        MaxPool = "MaxPool",
        AveragePool = "AveragePool",
        Conv = "Conv",
        ConvTranspose = "ConvTranspose",
        LpPool = "LpPool",
        GlobalAveragePool = "GlobalAveragePool",
        GlobalMaxPool = "GlobalMaxPool",
        GlobalLpPool = "GlobalLpPool",
        MaxUnpool = "MaxUnpool",
        QLinearConv = "QLinearConv",
        ConvInteger = "ConvInteger",
        /// ONNX lacks these two.
        AdaptiveMaxPool = "AdaptiveMaxPool",
        AdaptiveAveragePool = "AdaptiveAveragePool",
    }
}

crate::named_enum! {
    pub enum Attr {
        KernelShape = "kernel_shape",
        Strides = "strides",
        Dilations = "dilations",
        Pads = "pads",
        AutoPad = "auto_pad",
        CeilMode = "ceil_mode",
        CountIncludePad = "count_include_pad",
        StorageOrder = "storage_order",
        Group = "group",
        OutputPadding = "output_padding",
        /// The spatial extents. MaxUnpool's is written to the model as its third input.
        OutputShape = "output_shape",
        P = "p",
        /// The rest are PyTorch's. This one has an adaptive pool's spatial extents.
        OutputSize = "output_size",
        DivisorOverride = "divisor_override",
        PaddingMode = "padding_mode",
    }
}

/// The type of an attribute's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AttrType {
    Int,
    Ints,
    Text,
}

impl Attr {
    pub fn is_onnx(self) -> bool {
        self < Self::OutputSize
    }

    pub fn value_type(self) -> AttrType {
        match self {
            Self::KernelShape
            | Self::Strides
            | Self::Dilations
            | Self::Pads
            | Self::OutputPadding
            | Self::OutputShape
            | Self::OutputSize => AttrType::Ints,
            Self::AutoPad | Self::PaddingMode => AttrType::Text,
            Self::CeilMode
            | Self::CountIncludePad
            | Self::StorageOrder
            | Self::Group
            | Self::P
            | Self::DivisorOverride => AttrType::Int,
        }
    }
}

/// How an output finds its window. With [`Reduce`], this is all that the rest of convict knows of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Sliding,
    /// One window, which is the whole plane.
    Global,
    /// The kernel slides over the output, and each input element is spread under it.
    Transposed,
    /// Window `o` of `n` covers the inputs from floor(o * size / n) up to ceil((o + 1) * size / n).
    Adaptive,
}

/// What an output makes of its window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduce {
    Max,
    Mean,
    Norm,
    /// Times the weights, plus an optional bias.
    Dot,
    /// The element whose index names the output.
    Scatter,
}

/// One operator over all opsets. Numbers are the opsets that introduced each part.
pub struct Schema {
    pub form: Form,
    pub reduce: Reduce,
    /// A case cannot have an earlier opset than the first.
    pub versions: &'static [i64],
    pub attrs: &'static [(Attr, i64)],
    /// Those that only PyTorch's function has.
    pub torch_attrs: &'static [Attr],
    /// Types besides float16, float32 and float64.
    pub later_types: &'static [(DType, i64)],
    pub indices: Option<i64>,
    /// It takes uint8 and int8 only, with their zero points as inputs.
    pub integer: bool,
}

impl Schema {
    const PLAIN: Self = Self {
        form: Form::Sliding,
        reduce: Reduce::Max,
        versions: &[1, 22],
        attrs: &[],
        torch_attrs: &[],
        later_types: &[(DType::BF16, 22)],
        indices: None,
        integer: false,
    };

    const ADAPTIVE: Self = Self {
        form: Form::Adaptive,
        versions: &[1],
        torch_attrs: &[Attr::OutputSize],
        later_types: &[(DType::BF16, 1)],
        ..Self::PLAIN
    };

    /// Whether it takes weights and an optional bias.
    pub fn weighted(&self) -> bool {
        self.reduce == Reduce::Dot
    }
}

impl Op {
    /// The three that convict's own kernels compute.
    pub const CORE: [Self; 3] = [Self::MaxPool, Self::AveragePool, Self::Conv];

    #[rustfmt::skip]
    pub fn schema(self) -> &'static Schema {
        use Attr::*;
        use {Form::*, Reduce::*};
        match self {
            Self::MaxPool => &Schema {
                versions: &[1, 8, 10, 11, 12, 22],
                attrs: &[
                    (KernelShape, 1), (Strides, 1), (Pads, 1), (AutoPad, 1),
                    (StorageOrder, 8), (Dilations, 10), (CeilMode, 10),
                ],
                later_types: &[(DType::U8, 12), (DType::I8, 12), (DType::BF16, 22)],
                indices: Some(8),
                ..Schema::PLAIN
            },
            Self::AveragePool => &Schema {
                reduce: Mean,
                versions: &[1, 7, 10, 11, 19, 22],
                attrs: &[
                    (KernelShape, 1), (Strides, 1), (Pads, 1), (AutoPad, 1),
                    (CountIncludePad, 7), (CeilMode, 10), (Dilations, 19),
                ],
                torch_attrs: &[DivisorOverride],
                ..Schema::PLAIN
            },
            Self::Conv => &Schema {
                reduce: Dot,
                versions: &[1, 11, 22],
                attrs: &[(KernelShape, 1), (Strides, 1), (Pads, 1), (AutoPad, 1), (Dilations, 1), (Group, 1)],
                torch_attrs: &[PaddingMode],
                ..Schema::PLAIN
            },
            Self::QLinearConv | Self::ConvInteger => &Schema {
                reduce: Dot,
                versions: &[10],
                attrs: &[(KernelShape, 10), (Strides, 10), (Pads, 10), (AutoPad, 10), (Dilations, 10), (Group, 10)],
                integer: true,
                ..Schema::PLAIN
            },
            Self::ConvTranspose => &Schema {
                form: Transposed,
                reduce: Dot,
                versions: &[1, 11, 22],
                attrs: &[
                    (KernelShape, 1), (Strides, 1), (Pads, 1), (AutoPad, 1), (Dilations, 1), (Group, 1),
                    (OutputPadding, 1), (OutputShape, 1),
                ],
                ..Schema::PLAIN
            },
            // In version 1 of both norms, p is a float.
            Self::LpPool => &Schema {
                reduce: Norm,
                versions: &[2, 11, 18, 22],
                attrs: &[
                    (KernelShape, 2), (Strides, 2), (Pads, 2), (AutoPad, 2), (P, 2), (Dilations, 18), (CeilMode, 18),
                ],
                ..Schema::PLAIN
            },
            Self::GlobalAveragePool => &Schema { form: Global, reduce: Mean, ..Schema::PLAIN },
            Self::GlobalMaxPool => &Schema { form: Global, ..Schema::PLAIN },
            Self::GlobalLpPool => {
                &Schema { form: Global, reduce: Norm, versions: &[2, 22], attrs: &[(P, 2)], ..Schema::PLAIN }
            }
            Self::MaxUnpool => &Schema {
                form: Transposed,
                reduce: Scatter,
                versions: &[9, 11, 22],
                attrs: &[(KernelShape, 9), (Strides, 9), (Pads, 9), (OutputShape, 9)],
                ..Schema::PLAIN
            },
            Self::AdaptiveMaxPool => &Schema { indices: Some(1), ..Schema::ADAPTIVE },
            Self::AdaptiveAveragePool => &Schema { reduce: Mean, ..Schema::ADAPTIVE },
        }
    }

    pub fn is_onnx(self) -> bool {
        self.schema().form != Form::Adaptive
    }

    /// The version of this operator that a model of `opset` uses.
    pub fn version(self, opset: i64) -> i64 {
        self.schema().versions.iter().copied().rfind(|&version| version <= opset).unwrap_or(1)
    }

    pub fn has_attr(self, attr: Attr, opset: i64) -> bool {
        self.schema().attrs.iter().any(|&(known, since)| known == attr && since <= opset)
            || self.schema().torch_attrs.contains(&attr)
    }

    pub fn has_type(self, dtype: DType, opset: i64) -> bool {
        if self.schema().integer {
            return dtype.is_8_bit();
        }
        matches!(dtype, DType::F16 | DType::F32 | DType::F64)
            || self.schema().later_types.iter().any(|&(known, since)| known == dtype && since <= opset)
    }

    /// Whether it can have a bias.
    pub fn has_bias(self) -> bool {
        self.schema().weighted() && self != Self::ConvInteger
    }

    pub fn has_indices(self, opset: i64) -> bool {
        self.schema().indices.is_some_and(|since| since <= opset)
    }

    pub fn specification(self, opset: i64) -> String {
        if !self.is_onnx() {
            return "https://docs.pytorch.org/docs/stable/nn.functional.html#pooling-functions".into();
        }
        format!(
            "https://onnx.ai/onnx/operators/onnx__{self}.html#{}-{}",
            self.name().to_lowercase(),
            self.version(opset)
        )
    }
}
