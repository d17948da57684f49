//! ONNX Runtime: its wheels, its options and its exports.

mod adapter;
mod native;
mod plugin;
mod provider;
mod vulkan;
mod webgpu;

use super::{emulator, fence, nvidia};
use crate::cost;
use crate::package::{Contents, Edition, Libraries, Package, Wheel};
use crate::spec::{DEVICE, Export, Origin, Purpose, Runtime, Setting, Spec, THREADS, choice, path, verbatim};
use adapter::Engine;
use anyhow::{Result, ensure};
use convict_core::oracle::Plan;
use convict_core::{Case, DType};
use serde_json::json;

const PINNED: &str = "1.32.0";
const WHEEL: Wheel = Wheel {
    distribution: "onnxruntime",
    version: PINNED,
    sha256: "5a34fc4dfeb5a7b4a74c95dcba1e773d722abda720b474edf1b0c419dc6d163d",
    keep: &["capi/libonnxruntime.so", "libonnxruntime_providers_shared", "libonnxruntime_providers_cuda"],
};
const CUDA_WHEEL: Wheel = Wheel {
    distribution: "onnxruntime-gpu",
    sha256: "04d62a0c3df806ece84aa0021b5a5fa7f0ec4a677e96703fb6d7b64c49f12580",
    ..WHEEL
};
const AARCH64_WHEEL: Wheel =
    Wheel { sha256: "2303372a85299b6757b0e11e1cbf13e410ddf7e10c37f4b37e99d1c90e7daf7c", keep: &[""], ..WHEEL };
const LIBRARY: (&str, &str) = ("onnxruntime/capi", "libonnxruntime.so");

const OPTIMISER: Setting = Setting {
    key: "opt",
    purpose: Purpose::Optimiser,
    read: |value| choice(value, &["on", "off", "basic", "extended"]),
};
const PROVIDER: Setting = Setting { key: "ep", purpose: Purpose::Target, read: provider_name };
const PROVIDER_OPTIONS: Setting = Setting { key: "ep.", purpose: Purpose::Detail(&["ep", "device"]), read: verbatim };
const CONFIG: Setting = Setting { key: "config.", purpose: Purpose::Tuning, read: verbatim };
const NO_FALLBACK: &str = "session.disable_cpu_ep_fallback";

/// As ONNX Runtime names them. A release passes over a name that it lacks.
const PASSES: [&str; 24] = [
    "Pad_Fusion",
    "ConvAddFusion",
    "ConvMulFusion",
    "ConvBNFusion",
    "FuseReluClip",
    "DivMulFusion",
    "NoopElimination",
    "ConvActivationFusion",
    "ConvAddActivationFusion",
    "NchwcTransformer",
    "ClipQuantRewrite",
    "ReluQuantRewrite",
    "WeightBiasQuantization",
    "QDQPropagationTransformer",
    "QDQS8ToU8Transformer",
    "DoubleQDQPairsRemover",
    "QDQFinalCleanupTransformer",
    "NhwcTransformer",
    "QDQSelectorActionTransformer",
    "TransposeOptimizer",
    "FuseFp16InitializerToFp32NodeTransformer",
    "CommonSubexpressionElimination",
    "ConstantSharing",
    "ConstantFolding",
];

const REGRESSION_TEST: &str = concat!(
    "{% if wants == 'outputs' %}",
    include_str!("tester.cc.j2"),
    "{% else %}",
    include_str!("session.cc.j2"),
    "{% endif %}"
);

pub static RUNTIME: Runtime = Runtime {
    name: "ort",
    export: Export {
        script: include_str!("repro.py.j2"),
        report: include_str!("report.md.j2"),
        test: crate::spec::Test::Files(&[("regression_test.cc", REGRESSION_TEST)]),
        context: export_context,
        attachment: |spec| webgpu::is_wanted(spec).then_some(("shader.wgsl", webgpu::SHADERS.key)),
        ..Export::PLAIN
    },
    options: &[
        OPTIMISER,
        THREADS,
        fence::FENCE,
        DEVICE,
        PROVIDER,
        PROVIDER_OPTIONS,
        CONFIG,
        webgpu::DRIVER,
        webgpu::SHADERS,
        emulator::ARCH,
        emulator::MODEL,
    ],
    package: Some(&Package {
        pinned: PINNED,
        // Before it, the wheel has no C library.
        oldest: "1.19.0",
        contents: Contents::Libraries(Libraries { wheels: &[WHEEL], library: LIBRARY }),
        editions: &[
            Edition::cuda(Libraries {
                wheels: &[
                    CUDA_WHEEL,
                    nvidia::CUDART,
                    nvidia::NVRTC,
                    nvidia::NVJITLINK,
                    nvidia::CUBLAS,
                    nvidia::CURAND,
                    nvidia::CUFFT,
                    nvidia::CUDNN,
                ],
                library: LIBRARY,
            }),
            emulator::edition(AARCH64_WHEEL, include_str!("ort_wrapper.py")),
        ],
    }),
    author: |spec| provider(spec).is_some_and(|name| name.contains('/')).then_some(Origin::User),
    finish_setup: |spec| webgpu::install(spec).and_then(|()| emulator::install(spec)),
    footprint,
    documented_limit: |case, _| (case.opset < 7).then_some("ONNX Runtime supports models from opset 7"),
    optimiser: Some(&crate::spec::Optimiser {
        levels: Some((OPTIMISER.key, &["extended", "basic", "off"])),
        passes: &PASSES,
        without: ("config.optimization.disable_specified_optimizers", ";"),
    }),
    check,
    attempts: |spec| Ok(webgpu::attempts(spec)),
    listed: &["ort:device=cuda", "ort:ep=webgpu", "ort:arch=aarch64"],
    open: adapter::open,
    ..Runtime::PLAIN
};

/// It computes float16 on float32 copies, and its optimiser copies 2-D tensors into blocks of 8 channels.
fn footprint(spec: &Spec, case: &Case, plan: &Plan) -> u64 {
    let blocked =
        !spec.has_optimiser_off() && case.dtype == DType::F32 && plan.axes.len() == 2 && plan.channels % 8 == 0;
    let copied = case.dtype == DType::F16 || blocked && !case.node.indices;
    cost::output_bytes(case, plan) + if copied { 4 * (plan.inputs() + plan.outputs()) as u64 } else { 0 }
}

/// A plug-in's path, or a name such as `tensorrt` for TensorrtExecutionProvider.
fn provider_name(value: &str) -> Result<Option<String>> {
    if value.contains('/') || value.ends_with(".so") {
        return path(value);
    }
    let name = value.to_ascii_lowercase().replace(&provider::SUFFIX.to_ascii_lowercase(), "");
    ensure!(
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric()),
        "`{value}` is no provider's name or path"
    );
    Ok(Some(name).filter(|name| name != "cpu"))
}

fn check(spec: &mut Spec) -> Result<()> {
    ensure!(spec.option(PROVIDER.key).is_none() || !spec.on_cuda(), "give either ep or device");
    if spec.option(PROVIDER.key) == Some("cuda") {
        spec.rename(PROVIDER.key, DEVICE.key);
    }
    for key in [webgpu::DRIVER.key, webgpu::SHADERS.key] {
        ensure!(spec.option(key).is_none() || webgpu::is_wanted(spec), "option {key} needs ep=webgpu");
    }
    let falls_back = spec.family(CONFIG.key).iter().any(|(key, _)| key == NO_FALLBACK);
    ensure!(!falls_back, "{NO_FALLBACK} is convict's to set, so that the CPU never answers for another provider");
    emulator::check(spec)
}

/// The provider's name or path, unless it is the CPU's.
fn provider(spec: &Spec) -> Option<&str> {
    spec.option(PROVIDER.key).or(spec.option(DEVICE.key))
}

/// The session's configuration entries.
fn config(spec: &Spec) -> Vec<(String, String)> {
    spec.family(CONFIG.key).into_iter().chain(provider(spec).map(|_| (NO_FALLBACK.into(), "1".into()))).collect()
}

/// convict's own options for the provider, and then the user's, which replace them.
fn provider_options(spec: &Spec, prefers_nchw: bool) -> Vec<(String, String)> {
    let own = match provider(spec) {
        Some("cuda") => [("use_tf32", "0")].into(),
        Some("webgpu") => webgpu::default_options(prefers_nchw),
        _ => vec![],
    };
    let own = own.into_iter().map(|(key, value)| (key.into(), value.into()));
    std::collections::BTreeMap::from_iter(own.chain(spec.family(PROVIDER_OPTIONS.key))).into_iter().collect()
}

/// How much the graph optimiser does.
#[derive(Clone, Copy)]
enum Level {
    Off,
    Basic,
    Extended,
    All,
}

impl Level {
    fn of(spec: &Spec) -> Self {
        match spec.option(OPTIMISER.key) {
            Some("off") => Self::Off,
            Some("basic") => Self::Basic,
            Some("extended") => Self::Extended,
            _ => Self::All,
        }
    }

    /// Its name in Python.
    fn constant(self) -> &'static str {
        ["ORT_DISABLE_ALL", "ORT_ENABLE_BASIC", "ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"][self as usize]
    }
}

fn export_context(spec: &Spec, case: &Case) -> Result<serde_json::Value> {
    Ok(json!({
        "level": Level::of(spec).constant(),
        "config": config(spec),
        "provider": provider(spec),
        "options": provider_options(spec, case.prefers_nchw),
        "webgpu": webgpu::export_context(spec),
    }))
}
