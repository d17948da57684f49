//! libtorch, through tch.

#[cfg(feature = "tch")]
mod adapter;
pub(super) mod bridge;
#[cfg(feature = "tch")]
mod extras;
pub(super) mod layout;
#[cfg(feature = "tch")]
mod link;
#[cfg_attr(not(feature = "tch"), allow(dead_code))]
pub(super) mod mapping;
#[cfg(feature = "tch")]
mod passes;
#[cfg_attr(not(feature = "tch"), allow(dead_code))]
mod quantised;

use super::{fence, limits_this_cpu, nvidia, onednn_environment};
use crate::cost;
use crate::package::{Contents, Edition, Libraries, Package, Wheel};
use crate::spec::{DEVICE, Export, Runtime, Spec};
use anyhow::Result;
use convict_core::tensor::Tensor;
use convict_core::{Case, Isa, Op};
use layout::Layout;
use mapping::Call;
use serde_json::json;
use std::path::Path;

const TORCH: Wheel = Wheel {
    distribution: "torch",
    version: "2.15.0",
    sha256: "48c2d861134c0b5697c7602cb5ffa68f62a2989fdcd1717e593356f67996ca1e",
    keep: &["torch/include/", "torch/version.py", "lib/libtorch_cpu.so", "lib/libc10.so", "lib/libgomp"],
};

const LIBRARY: (&str, &str) = ("torch/lib", "libtorch_cpu.so");

pub static RUNTIME: Runtime = Runtime {
    name: "torch",
    export: Export {
        script: concat!(include_str!("repro.py.j2"), include_str!("tensors.py.j2")),
        report: include_str!("report.md.j2"),
        context: export_context,
        ..Export::PLAIN
    },
    options: &[DEVICE, fence::FENCE],
    package: Some(&Package {
        pinned: TORCH.version,
        // Earlier wheels link the libraries of CUDA 12.
        oldest: "2.11.0",
        contents: Contents::Libraries(Libraries {
            // The published CPU library links these two, although it needs no driver.
            wheels: &[TORCH, Wheel { keep: &["libcupti.so"], ..nvidia::CUPTI }, nvidia::CUDART],
            library: LIBRARY,
        }),
        editions: &[Edition::cuda(Libraries {
            wheels: &[
                Wheel { keep: &["torch/include/", "torch/version.py", "torch/lib/lib"], ..TORCH },
                nvidia::CUPTI,
                nvidia::CUDART,
                nvidia::NVRTC,
                nvidia::NVJITLINK,
                nvidia::CUBLAS,
                nvidia::CUFFT,
                nvidia::CUFILE,
                nvidia::CUSPARSE,
                nvidia::CUSPARSELT,
                nvidia::NCCL,
                nvidia::NVSHMEM,
                nvidia::CUDNN,
            ],
            library: LIBRARY,
        })],
    }),
    listed: &["torch:device=cuda"],
    finish_setup: |spec| bridge::build(spec).and_then(|_| fence::library()).map(drop),
    isa_environment,
    // Its 2-D and 3-D max pools always compute indices.
    footprint: |_, case, plan| {
        let hidden = case.op() == Op::MaxPool && !case.node.indices && plan.axes.len() > 1;
        cost::output_bytes(case, plan) + if hidden { 8 * plan.outputs() as u64 } else { 0 }
    },
    documented_limit: |case, plan| {
        let too_wide = case.node.weights.is_none() && plan.axes.iter().any(|axis| axis.pad_begin > axis.span() / 2);
        (too_wide && case.op() != Op::MaxUnpool)
            .then_some("libtorch's pools take a pad of at most half the dilated kernel")
    },
    #[cfg(feature = "tch")]
    open: adapter::open,
    loads_onnx: false,
    takes: |case| Call::of(case).is_ok(),
    fences_backward: true,
    ..Runtime::PLAIN
};

/// The call that the exported script makes.
fn export_context(_: &Spec, case: &Case) -> Result<serde_json::Value> {
    let call = Call::of(case).map_err(anyhow::Error::msg)?;
    let indexed = if case.op() == Op::MaxUnpool { case.x.clone() } else { case.node_output() };
    Ok(
        json!({ "indices_strides": call.indices_layout.map(|own| own.strides(&indexed)), "call": call, "layouts": layouts(case) }),
    )
}

/// How each tensor of `case` lies, for tensors.py.j2.
pub(super) fn layouts(case: &Case) -> Vec<serde_json::Value> {
    let strides = |(slot, tensor): (usize, Tensor)| {
        let strides = Layout::of(case, slot).strides(&tensor.shape);
        json!({ "is_plain": strides == Layout::default().strides(&tensor.shape), "strides": strides })
    };
    case.tensors().into_iter().enumerate().map(strides).collect()
}

fn isa_environment(isa: Isa) -> Vec<(&'static str, &'static str)> {
    // FBGEMM has nothing below AVX2.
    let (aten, fbgemm) = match isa {
        Isa::Sse41 => ("default", "AVX2"),
        Isa::Avx2 => ("avx2", "AVX2"),
        _ => ("avx512", "AVX512"),
    };
    let own = [("ATEN_CPU_CAPABILITY", aten), ("FBGEMM_ENABLE_INSTRUCTIONS", fbgemm)];
    onednn_environment(isa).into_iter().chain(own.into_iter().filter(|_| limits_this_cpu(isa))).collect()
}

/// From the wheel's `version.py`, or the `build-version` of a libtorch archive.
fn version(library: &Path) -> Option<String> {
    let read = |name: &str| std::fs::read_to_string(library.parent()?.parent()?.join(name)).ok();
    let from_wheel = || Some(read("version.py")?.split("__version__ = ").nth(1)?.split(['\'', '"']).nth(1)?.to_owned());
    Some(from_wheel().or_else(|| read("build-version"))?.trim().split('+').next()?.to_owned())
}
