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
    pub fn value_type(self) -> AttrType {
        match self {
            Self::KernelShape | Self::Strides | Self::Dilations | Self::Pads => AttrType::Ints,
            Self::AutoPad => AttrType::Text,
            Self::CeilMode | Self::CountIncludePad | Self::StorageOrder | Self::Group => AttrType::Int,
        }
    }
}

/// One operator over all opsets. Numbers are the opsets that introduced each part.
pub struct Schema {
    pub versions: &'static [i64],
    pub attrs: &'static [(Attr, i64)],
    /// Types besides float16, float32 and float64.
    pub later_types: &'static [(DType, i64)],
    pub indices: Option<i64>,
    /// Whether it takes weights and an optional bias.
    pub weighted: bool,
}

impl Op {
    pub fn schema(self) -> &'static Schema {
        use Attr::*;
        match self {
            Self::MaxPool => &Schema {
                versions: &[1, 8, 10, 11, 12, 22],
                attrs: &[
                    (KernelShape, 1),
                    (Strides, 1),
                    (Pads, 1),
                    (AutoPad, 1),
                    (StorageOrder, 8),
                    (Dilations, 10),
                    (CeilMode, 10),
                ],
                later_types: &[(DType::U8, 12), (DType::I8, 12), (DType::BF16, 22)],
                indices: Some(8),
                weighted: false,
            },
            Self::AveragePool => &Schema {
                versions: &[1, 7, 10, 11, 19, 22],
                attrs: &[
                    (KernelShape, 1),
                    (Strides, 1),
                    (Pads, 1),
                    (AutoPad, 1),
                    (CountIncludePad, 7),
                    (CeilMode, 10),
                    (Dilations, 19),
                ],
                later_types: &[(DType::BF16, 22)],
                indices: None,
                weighted: false,
            },
            Self::Conv => &Schema {
                versions: &[1, 11, 22],
                attrs: &[(KernelShape, 1), (Strides, 1), (Pads, 1), (AutoPad, 1), (Dilations, 1), (Group, 1)],
                later_types: &[(DType::BF16, 22)],
                indices: None,
                weighted: true,
            },
        }
    }

    /// The version of this operator that a model of `opset` uses.
    pub fn version(self, opset: i64) -> i64 {
        self.schema().versions.iter().copied().rfind(|&version| version <= opset).unwrap_or(1)
    }

    pub fn has_attr(self, attr: Attr, opset: i64) -> bool {
        self.schema().attrs.iter().any(|&(known, since)| known == attr && since <= opset)
    }

    pub fn has_type(self, dtype: DType, opset: i64) -> bool {
        matches!(dtype, DType::F16 | DType::F32 | DType::F64)
            || self.schema().later_types.iter().any(|&(known, since)| known == dtype && since <= opset)
    }

    pub fn has_indices(self, opset: i64) -> bool {
        self.schema().indices.is_some_and(|since| since <= opset)
    }

    pub fn specification(self, opset: i64) -> String {
        format!(
            "https://onnx.ai/onnx/operators/onnx__{self}.html#{}-{}",
            self.name().to_lowercase(),
            self.version(opset)
        )
    }
}
