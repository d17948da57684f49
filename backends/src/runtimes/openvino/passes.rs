//! The option `without`, which turns passes of OpenVINO off. It has no switch of its own for that.

use crate::runtimes::load;
use crate::setup;
use crate::spec::{Optimiser, Purpose, Setting, Spec, verbatim};
use anyhow::{Result, ensure};
use std::ffi::{CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const WITHOUT: Setting = Setting { key: "without", purpose: Purpose::Tuning, read: verbatim };

/// Each rewrites one pattern, and every model compiles without them. A pass that only leads to an integer kernel is
/// left out, because it would get the blame for that kernel's bugs.
const PASSES: [&str; 17] = [
    "FQStrippingTransformation",
    "PadTransformation",
    "ClampTransformation",
    "AvgPoolTransformation",
    "MoveFakeQuantize",
    "MulFakeQuantizeFusion",
    "ClampFusion",
    "ConvStridesPropagation",
    "PadFusionAvgPool",
    "PadFusionConvolution",
    "PadFusionGroupConvolution",
    "PadFusionConvolutionBackpropData",
    "PadFusionGroupConvolutionBackpropData",
    "MultiplyConvolutionFusion",
    "MultiplyGroupConvolutionFusion",
    "MultiplyConvolutionBackpropDataFusion",
    "MultiplyGroupConvolutionBackpropDataFusion",
];

pub const OPTIMISER: Optimiser = Optimiser { levels: None, passes: &PASSES, without: (WITHOUT.key, ",") };

pub fn library() -> Result<PathBuf> {
    setup::compiled("passes", include_str!("passes.cpp"), &["-O1", "-shared", "-fPIC"])
}

/// Called in a worker, before anything has loaded `openvino`.
pub fn turn_off(spec: &Spec, openvino: &Path) -> Result<()> {
    let Some(names) = spec.option(WITHOUT.key) else { return Ok(()) };
    let (path, names) = (CString::new(openvino.as_os_str().as_bytes())?, CString::new(names)?);
    // SAFETY: passes.cpp has this function, which copies both strings.
    let is_done = unsafe {
        let turn_off = load(&library()?)?.get::<extern "C" fn(*const c_char, *const c_char) -> bool>(b"turn_off")?;
        turn_off(path.as_ptr(), names.as_ptr())
    };
    ensure!(is_done, "the passes of this OpenVINO cannot be turned off");
    Ok(())
}
