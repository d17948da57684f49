//! OpenVINO: its wheels, its options and its exports.

mod native;
pub(super) mod passes;

use super::{emulator, fence, onednn_environment};
use crate::adapter::Adapter;
use crate::cost;
use crate::package::{Contents, Edition, Libraries, Package, Wheel};
use crate::protocol::Description;
use crate::spec::{Export, Purpose, Runtime, Setting, Spec, THREADS, choice, verbatim};
use anyhow::{Result, ensure};
use convict_core::oracle::Plan;
use convict_core::{Case, DType, Dynamic};
use serde_json::json;
use std::collections::BTreeMap;

const PINNED: &str = "2026.5.1";
const WHEEL: Wheel = Wheel {
    distribution: "openvino",
    version: PINNED,
    sha256: "edbdf0c106b3bd6c303efb890994cb3c9e5d603c0b694aa4b5e18f7205ac99e6",
    keep: &[
        "libs/libopenvino.so",
        "libs/libopenvino_c.so",
        "libs/libopenvino_intel_cpu_plugin",
        "libs/libopenvino_onnx_frontend",
        "libs/libtbb",
        "libs/libhwloc",
    ],
};
const AARCH64_WHEEL: Wheel =
    Wheel { sha256: "089ae7a6e2a0b934056e2ac89f447b667e07a328e9ba72a7671425794bbc9b4e", keep: &[""], ..WHEEL };
const LIBRARY: (&str, &str) = ("openvino/libs", "libopenvino_c.so");

const DEVICE: Setting = Setting {
    key: "device",
    purpose: Purpose::Target,
    read: |value| {
        let plain = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        ensure!(plain, "`{value}` is not the name of one device, such as GPU or GPU.1");
        Ok(Some(value.to_ascii_uppercase()).filter(|name| name != "CPU"))
    },
};
const PRECISION: Setting =
    Setting { key: "precision", purpose: Purpose::Precision, read: |value| choice(value, &["f32", "f16", "bf16"]) };
const PROPERTIES: Setting = Setting { key: "property.", purpose: Purpose::Tuning, read: verbatim };
const PRECISION_HINT: &str = "INFERENCE_PRECISION_HINT";

pub static RUNTIME: Runtime = Runtime {
    name: "openvino",
    export: Export {
        script: include_str!("repro.py.j2"),
        report: include_str!("report.md.j2"),
        test: crate::spec::Test::Files(&[
            ("regression_test.cpp", include_str!("regression_test.cpp.j2")),
            ("model.prototxt", include_str!("model.prototxt.j2")),
        ]),
        context: |spec, case| {
            Ok(json!({"device": device(spec), "properties": Vec::from_iter(properties(spec, spec.threads_for(case)))}))
        },
        ..Export::PLAIN
    },
    options: &[DEVICE, PRECISION, THREADS, fence::FENCE, PROPERTIES, passes::WITHOUT, emulator::ARCH, emulator::MODEL],
    package: Some(&Package {
        pinned: PINNED,
        // The crate refuses earlier ones, whose element types are numbered differently.
        oldest: "2025.1.0",
        contents: Contents::Libraries(Libraries { wheels: &[WHEEL], library: LIBRARY }),
        editions: &[
            Edition {
                name: "devices",
                example: "device=GPU",

                contents: Contents::Libraries(Libraries {
                    wheels: &[Wheel { keep: &["libs/"], ..WHEEL }],
                    library: LIBRARY,
                }),
            },
            emulator::edition(AARCH64_WHEEL, include_str!("openvino_wrapper.py")),
        ],
    }),
    finish_setup: emulator::install,
    isa_environment: onednn_environment,
    footprint,
    optimiser: Some(&passes::OPTIMISER),
    check: |spec| {
        let lowers = spec.family(PROPERTIES.key).iter().any(|(key, _)| key == PRECISION_HINT);
        ensure!(!lowers, "give {PRECISION_HINT} as the option precision, so that the verdicts allow for it");
        let is_native = !emulator::is_wanted(spec) || spec.option(passes::WITHOUT.key).is_none();
        ensure!(is_native, "no pass can be turned off under the emulator");
        emulator::check(spec)
    },
    listed: &["openvino:arch=aarch64"],
    open: |spec| if emulator::is_wanted(spec) { emulated(spec) } else { native::open(spec) },
    ..Runtime::PLAIN
};

/// It copies an input of static shape. Its vector kernels also want float32, with channels in blocks of 8.
fn footprint(_: &Spec, case: &Case, plan: &Plan) -> u64 {
    let vectorised = !case.node.indices;
    let reordered = vectorised && plan.channels > 1;
    let converted = case.dtype.bytes() == 2 || vectorised && case.dtype.bytes() == 1;
    let channels = if reordered { (plan.channels as u64).next_multiple_of(8) } else { plan.channels as u64 };
    let working_copy = if reordered || converted { 4 * channels * (plan.batch * plan.plane()) as u64 } else { 0 };
    // It reserves room for a dynamic input too. That fails for one as large as the machine's memory, and since it
    // swallows the error, the failure would pass for a wrong answer.
    let input = cost::input_bytes(case);
    let copied = case.dynamic == Dynamic::None || input > cost::physical_memory() / 10 * 9;
    let outputs = if reordered || converted || vectorised && plan.filters > 1 { 2 } else { 1 };
    outputs * cost::output_bytes(case, plan) + working_copy + if copied { input } else { 0 }
}

const THREAD_COUNT: &str = "INFERENCE_NUM_THREADS";

fn device(spec: &Spec) -> &str {
    spec.option(DEVICE.key).unwrap_or("CPU")
}

/// convict's own properties, and the user's in their place.
fn properties(spec: &Spec, threads: usize) -> BTreeMap<String, String> {
    // Some CPUs default to bfloat16, and ARM's to float16.
    let mut own = vec![(PRECISION_HINT, spec.option(PRECISION.key).unwrap_or("f32").to_owned())];
    if device(spec) == "CPU" {
        // Pinned, every worker would share the first core.
        own.extend([(THREAD_COUNT, threads.to_string()), ("ENABLE_CPU_PINNING", "NO".into())]);
    }
    own.into_iter().map(|(key, value)| (key.into(), value)).chain(spec.family(PROPERTIES.key)).collect()
}

/// Only its kernels for x86 are known to use no Winograd.
fn describe(spec: &Spec) -> Description {
    let transforms = spec.targets().next().is_some();
    Description { pack: 32, compiles_slowly: true, transforms, ..Description::default() }
}

fn declines(case: &Case) -> Option<String> {
    // An invalid node may go wrong in the reader, before any plugin sees it.
    let has_no_rank =
        || case.model_tensors().iter().any(|tensor| tensor.dynamic == Dynamic::Rank) && case.plan().is_ok();
    let has_float64 = case.tensors().iter().any(|tensor| tensor.dtype == DType::F64);
    match has_float64 {
        true => Some("OpenVINO computes float64 in float32".into()),
        false => has_no_rank().then(|| "OpenVINO's plugins take no input of undeclared rank".into()),
    }
}

fn emulated(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let mut interpreter = emulator::start(spec)?;
    // Fewer than natively, so that a shared model fits its time limit.
    interpreter.description.pack = 64;
    interpreter.settings = json!({"properties": properties(spec, spec.threads().unwrap_or(0))});
    interpreter.also_declines = |case| emulator::declines(case).or_else(|| declines(case));
    Ok(Box::new(interpreter))
}
