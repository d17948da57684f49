//! Reads the arrays that `numpy.savez` writes.

use crate::model_file;
use anyhow::{Context, Result, bail, ensure};
use convict_core::onnx::proto::{BOOL, Tensor};
use convict_core::onnx::raw_tensor;
use convict_core::{DType, abridge, unravel, volume};
use regex_lite::Regex;
use std::io::{Cursor, Read};
use std::path::Path;

/// Of all its arrays together, once they are unpacked.
const MOST_BYTES: u64 = 1 << 30;

pub fn read(path: &Path) -> Result<Vec<Tensor>> {
    arrays(&model_file::read(path)?).with_context(|| format!("cannot read {}", path.display()))
}

pub fn arrays(archive: &[u8]) -> Result<Vec<Tensor>> {
    let mut zip =
        zip::ZipArchive::new(Cursor::new(archive)).context("it is no .npz file; write it with numpy.savez")?;
    let (count, mut room) = (zip.len(), MOST_BYTES);
    let one = |nth: usize| {
        let (file, mut bytes) = (zip.by_index(nth)?, Vec::new());
        let (name, size) = (file.name().strip_suffix(".npy").unwrap_or(file.name()).to_owned(), file.size());
        room = room.checked_sub(size).context("its arrays have more than 1 GiB")?;
        file.take(size).read_to_end(&mut bytes)?;
        array(&name, &bytes).with_context(|| format!("in array `{}`", abridge(&name, 80)))
    };
    (0..count).map(one).collect()
}

fn array(name: &str, bytes: &[u8]) -> Result<Tensor> {
    let (header, data) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
        Some([_, _, a, b, c, d, rest @ ..]) => rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize),
        _ => None,
    }
    .context("it is not in the .npy format")?;
    let pattern = Regex::new(r"'descr': '(.)(\w+)', 'fortran_order': (\w+), 'shape': \(([\d, ]*)\)")?;
    let header = String::from_utf8_lossy(header);
    let (_, [order, kind, fortran, shape]) = pattern.captures(&header).context("it is no array of numbers")?.extract();
    let shape = shape.split(',').map(str::trim).filter(|extent| !extent.is_empty()).map(str::parse);
    let (shape, dtype): (Vec<i64>, _) = (shape.collect::<Result<_, _>>()?, element_type(kind)?);
    ensure!(
        data.len() as i64 == volume(&shape).saturating_mul(dtype.bytes() as i64),
        "its data does not fit its shape"
    );
    let mut elements: Vec<u8> = match fortran {
        "True" => (0..volume(&shape)).flat_map(|at| column_major(data, dtype.bytes(), at, &shape)).copied().collect(),
        _ => data.into(),
    };
    if order == ">" {
        elements.chunks_mut(dtype.bytes()).for_each(<[u8]>::reverse);
    }
    Ok(raw_tensor(name.into(), if kind == "b1" { BOOL } else { dtype.onnx() }, &shape, elements))
}

/// The element of `data` that belongs at row-major offset `at`.
fn column_major<'a>(data: &'a [u8], width: usize, at: i64, shape: &[i64]) -> &'a [u8] {
    let offset = unravel(at, shape).iter().zip(shape).rev().fold(0, |offset, (at, extent)| offset * extent + at);
    &data[offset as usize * width..][..width]
}

fn element_type(kind: &str) -> Result<DType> {
    Ok(match kind {
        "f2" => DType::F16,
        "f4" => DType::F32,
        "f8" => DType::F64,
        "i1" => DType::I8,
        "i2" => DType::I16,
        "i4" => DType::I32,
        "i8" => DType::I64,
        "u1" | "b1" => DType::U8,
        "u2" => DType::U16,
        _ => bail!("convict does not read the element type `{}`", abridge(kind, 20)),
    })
}
