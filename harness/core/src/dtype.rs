//! Element types. Every value of every type here is exactly an `f64`, which is how convict computes with them.

use half::{bf16, f16};

/// The number of int64 in `TensorProto.DataType`.
pub const INT64: i32 = 7;

crate::named_enum! {
    pub enum DType {
        F32 = "float32",
        F64 = "float64",
        F16 = "float16",
        BF16 = "bfloat16",
        U8 = "uint8",
        I8 = "int8",
        /// A quantised bias, and ConvInteger's output.
        I32 = "int32",
        /// Indices and pads, which stay below 2⁵³.
        I64 = "int64",
        /// These four are only for the quantised tensors of a graph.
        U16 = "uint16",
        I16 = "int16",
        U4 = "uint4",
        I4 = "int4",
    }
}

impl DType {
    /// In memory. A model packs two 4-bit elements into a byte.
    pub fn bytes(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::BF16 | Self::U16 | Self::I16 => 2,
            Self::U8 | Self::I8 | Self::U4 | Self::I4 => 1,
        }
    }

    /// Its number in `TensorProto.DataType`.
    pub fn onnx(self) -> i32 {
        match self {
            Self::F32 => 1,
            Self::U8 => 2,
            Self::I8 => 3,
            Self::U16 => 4,
            Self::I16 => 5,
            Self::I32 => 6,
            Self::I64 => INT64,
            Self::F16 => 10,
            Self::F64 => 11,
            Self::BF16 => 16,
            Self::U4 => 21,
            Self::I4 => 22,
        }
    }

    pub fn from_onnx(number: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.onnx() == number)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub fn is_8_bit(self) -> bool {
        matches!(self, Self::U8 | Self::I8)
    }

    pub fn is_4_bit(self) -> bool {
        matches!(self, Self::U4 | Self::I4)
    }

    /// Whether it is one of the types that quantisation gained in opset 21.
    pub fn is_4_or_16_bit_integer(self) -> bool {
        self >= Self::U16
    }

    /// Bits of the significand: integers up to `2^precision` are exact.
    pub fn precision(self) -> i32 {
        match self {
            Self::F64 | Self::I64 => 53,
            Self::I32 => 31,
            Self::F32 => 24,
            Self::F16 => 11,
            Self::BF16 | Self::U8 => 8,
            Self::I8 => 7,
            Self::U16 => 16,
            Self::I16 => 15,
            Self::U4 => 4,
            Self::I4 => 3,
        }
    }

    /// The largest relative error of one rounding.
    pub fn unit_roundoff(self) -> f64 {
        1.0 / (1u64 << self.precision()) as f64
    }

    /// The largest finite value.
    pub fn highest(self) -> f64 {
        match self {
            Self::F64 => f64::MAX,
            Self::F32 => f32::MAX.into(),
            Self::F16 => f16::MAX.into(),
            Self::BF16 => bf16::MAX.into(),
            Self::I64 => i64::MAX as f64,
            _ => ((1u64 << self.precision()) - 1) as f64,
        }
    }

    /// The smallest finite value.
    pub fn lowest(self) -> f64 {
        match self {
            Self::U4 | Self::U8 | Self::U16 => 0.0,
            Self::I4 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => -self.highest() - 1.0,
            _ => -self.highest(),
        }
    }

    pub fn min_normal(self) -> f64 {
        match self {
            Self::F64 => f64::MIN_POSITIVE,
            Self::F32 | Self::BF16 => f32::MIN_POSITIVE.into(),
            Self::F16 => f16::MIN_POSITIVE.into(),
            _ => 1.0,
        }
    }

    pub fn is_subnormal(self, value: f64) -> bool {
        value != 0.0 && value.abs() < self.min_normal()
    }

    /// The distance from `value` to the next value of larger magnitude.
    pub fn ulp(self, value: f64) -> f64 {
        let binade = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
        binade.max(self.min_normal()) * (2.0 * self.unit_roundoff())
    }

    /// The nearest value of this type.
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::F64 => value,
            Self::F32 => (value as f32).into(),
            Self::F16 => f16::from_f64(value).into(),
            Self::BF16 => bf16::from_f64(value).into(),
            _ => (value as i64 as f64).clamp(self.lowest(), self.highest()),
        }
    }

    /// Stores `value` as element `index` of a little-endian buffer.
    #[inline(always)]
    pub fn write(self, buffer: &mut [u8], index: usize, value: f64) {
        match self {
            Self::F64 => buffer.as_chunks_mut().0[index] = value.to_le_bytes(),
            Self::F32 => buffer.as_chunks_mut().0[index] = (value as f32).to_le_bytes(),
            Self::F16 => buffer.as_chunks_mut().0[index] = f16::from_f64(value).to_le_bytes(),
            Self::BF16 => buffer.as_chunks_mut().0[index] = bf16::from_f64(value).to_le_bytes(),
            Self::U8 => buffer[index] = value as u8,
            Self::I8 => buffer[index] = value as i8 as u8,
            Self::U4 | Self::I4 => buffer[index] = value as i8 as u8 & 15,
            Self::U16 | Self::I16 => buffer.as_chunks_mut().0[index] = (value as i32 as u16).to_le_bytes(),
            Self::I32 => buffer.as_chunks_mut().0[index] = (value as i32).to_le_bytes(),
            Self::I64 => buffer.as_chunks_mut().0[index] = (value as i64).to_le_bytes(),
        }
    }

    /// Element `index` of a little-endian buffer.
    #[inline(always)]
    pub fn read(self, buffer: &[u8], index: usize) -> f64 {
        match self {
            Self::F64 => f64::from_le_bytes(buffer.as_chunks().0[index]),
            Self::F32 => f32::from_le_bytes(buffer.as_chunks().0[index]).into(),
            Self::F16 => f16::from_le_bytes(buffer.as_chunks().0[index]).into(),
            Self::BF16 => bf16::from_le_bytes(buffer.as_chunks().0[index]).into(),
            Self::U8 => buffer[index].into(),
            Self::I8 => (buffer[index] as i8).into(),
            Self::U4 => (buffer[index] & 15).into(),
            Self::I4 => ((buffer[index] << 4) as i8 >> 4).into(),
            Self::U16 => u16::from_le_bytes(buffer.as_chunks().0[index]).into(),
            Self::I16 => i16::from_le_bytes(buffer.as_chunks().0[index]).into(),
            Self::I32 => i32::from_le_bytes(buffer.as_chunks().0[index]).into(),
            Self::I64 => i64::from_le_bytes(buffer.as_chunks().0[index]) as f64,
        }
    }

    pub fn encode(self, values: &[f64]) -> Vec<u8> {
        let mut buffer = vec![0; values.len() * self.bytes()];
        values.iter().enumerate().for_each(|(index, &value)| self.write(&mut buffer, index, value));
        buffer
    }

    pub fn decode(self, buffer: &[u8]) -> Vec<f64> {
        (0..buffer.len() / self.bytes()).map(|index| self.read(buffer, index)).collect()
    }

    /// Short text that reads back as `value` in this type.
    pub fn show(self, value: f64) -> String {
        if self.is_8_bit() && value == f64::from(value as i16) {
            return (value as i16).to_string();
        }
        let text = if matches!(self, Self::F64 | Self::I32 | Self::I64) {
            format!("{value:?}")
        } else {
            format!("{:?}", value as f32)
        };
        text.strip_suffix(".0").unwrap_or(&text).to_ascii_lowercase()
    }
}
