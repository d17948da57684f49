//! Scales and zero points in the one-line form, such as `qx=0.5:128 qw=int8:[1,4]:[0] qy=uint8:2:10`.

use super::neighbours::{number, show};
use super::numbers;
use crate::quantisation::{Bias, Quantisation, Quantiser};
use crate::{Case, DType, join};
use anyhow::{Context, Result, ensure};
use std::fmt;

/// Each word after a space.
pub fn write(f: &mut fmt::Formatter<'_>, quantisation: &Quantisation) -> fmt::Result {
    for (name, quantiser) in quantisation.quantisers() {
        let list = |items: String| if quantiser.per_channel { format!("[{items}]") } else { items };
        let dtype = matches!(name, "w" | "y").then(|| quantiser.dtype.to_string());
        let scales = list(join(quantiser.scales.iter().map(show), ","));
        let zero_points = (!quantiser.zero_points.is_empty()).then(|| list(join(&quantiser.zero_points, ",")));
        write!(f, " q{name}={}", join(dtype.into_iter().chain([scales]).chain(zero_points), ":"))?;
    }
    f.write_str(if quantisation.b == Bias::Float { " qb=float" } else { "" })
}

/// `words` are the keys and values that `case` was given. `None` if it is not quantised.
pub fn read(words: &[(&str, &str)], case: &Case) -> Result<Option<Quantisation>> {
    if words.is_empty() && !case.op().schema().integer {
        return Ok(None);
    }
    let mut quantisation = Quantisation::plain(case.dtype, case.op().schema().weighted());
    quantisation.y.take_if(|_| case.op() != crate::Op::QLinearConv);
    for &(key, text) in words {
        let read = |dtype| quantiser(text, dtype).with_context(|| format!("in {key}"));
        match key {
            "qx" => quantisation.x = read(case.dtype)?,
            "qw" => quantisation.w = Some(read(DType::I8)?),
            "qb" if text == "float" => quantisation.b = Bias::Float,
            "qb" => quantisation.b = Bias::Own(read(DType::I32)?),
            _ => quantisation.y = Some(read(case.dtype)?),
        }
    }
    Ok(Some(quantisation))
}

/// Reads `[TYPE:]SCALE[:ZERO]`. Without a type it has the `usual` one.
fn quantiser(text: &str, usual: DType) -> Result<Quantiser> {
    let typed = text.split_once(':').and_then(|(dtype, rest)| Some((dtype.parse().ok()?, rest)));
    let (dtype, rest) = typed.unwrap_or((usual, text));
    let (scales, zero_points) = rest.split_once(':').unwrap_or((rest, "none"));
    let per_channel = scales.starts_with('[') || zero_points.starts_with('[');
    ensure!(!scales.is_empty(), "expected [TYPE:]SCALE[:ZERO], such as int8:0.5:0");
    let scales = scales.trim_matches(['[', ']']).split(',').map(number).collect::<Result<_>>()?;
    Ok(Quantiser { dtype, scales, zero_points: numbers(zero_points, "none")?, per_channel })
}
