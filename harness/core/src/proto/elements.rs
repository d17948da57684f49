//! Reads the elements of a tensor, in whichever field they are.

use super::{BOOL, INT64, Tensor};
use crate::{DType, abridge, join, volume};
use anyhow::{Result, bail, ensure};

impl Tensor {
    /// The type in which its elements lie side by side in memory, where a bool is a byte. `None` for any other layout.
    pub fn layout(&self) -> Option<DType> {
        DType::from_onnx(self.data_type).filter(|own| !own.is_4_bit()).or((self.data_type == BOOL).then_some(DType::U8))
    }

    pub fn values(&self, dtype: DType) -> Result<Vec<f64>> {
        ensure!(self.data_type == dtype.onnx(), "tensor `{}` is not {dtype}", self.name);
        let mut values = match (self.raw(dtype.bytes())?, dtype) {
            (raw, DType::U4 | DType::I4) => {
                let bytes = raw.map_or_else(|| self.int32_data.iter().map(|&bits| bits as u8).collect(), Vec::from);
                dtype.decode(&Vec::from_iter(bytes.into_iter().flat_map(|pair| [pair, pair >> 4])))
            }
            (Some(bytes), _) => dtype.decode(bytes),
            (None, DType::F32) => self.float_data.iter().map(|&value| value.into()).collect(),
            (None, DType::F64) => self.double_data.clone(),
            (None, DType::I64) => self.int64_data.iter().map(|&value| value as f64).collect(),
            // The narrow types keep their bits in the low end of an int32.
            (None, _) => self.int32_data.iter().map(|bits| dtype.read(&bits.to_le_bytes(), 0)).collect(),
        };
        // The last byte of an odd number of 4-bit elements is half empty.
        let has_spare = dtype.is_4_bit() && values.len() as i64 - 1 == volume(&self.dims);
        values.pop_if(|_| has_spare);
        self.of_its_shape(values)
    }

    pub fn integers(&self) -> Result<Vec<i64>> {
        ensure!(self.data_type == INT64, "tensor `{}` is not int64", self.name);
        let decode = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&chunk| i64::from_le_bytes(chunk)).collect();
        self.of_its_shape(self.raw(8)?.map_or_else(|| self.int64_data.clone(), decode))
    }

    fn raw(&self, width: usize) -> Result<Option<&[u8]>> {
        if let Some(file) = self.missing_file() {
            bail!("the external data of tensor `{}` is missing: there is no file `{file}` beside the model", self.name);
        }
        let raw = self.raw_data.as_deref().filter(|bytes| !bytes.is_empty());
        ensure!(raw.is_none_or(|bytes| bytes.len() % width == 0), "tensor `{}` ends inside an element", self.name);
        Ok(raw)
    }

    fn of_its_shape<T>(&self, values: Vec<T>) -> Result<Vec<T>> {
        let (name, shape) = (&self.name, abridge(&join(&self.dims, "x"), 80));
        ensure!(self.dims.iter().all(|&extent| extent >= 0), "tensor `{name}` has a negative extent: {shape}");
        ensure!(
            values.len() as i64 == volume(&self.dims),
            "tensor `{name}` has shape {shape} but {} values",
            values.len()
        );
        Ok(values)
    }
}
