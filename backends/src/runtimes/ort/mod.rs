//! ONNX Runtime, through the `ort` crate.

use super::{cuda, load, nvidia};
use crate::adapter::{Adapter, Buffer, Failure, Job, Output, poisoning};
use crate::cost;
use crate::package::{Contents, Libraries, Package, Wheel};
use crate::protocol::Description;
use crate::setup;
use crate::spec::{DEVICE, Export, Purpose, Runtime, Setting, Spec, choice};
use anyhow::{Context, Result, anyhow};
use convict_core::oracle::Plan;
use convict_core::tensor::Role;
use convict_core::{Answer, Case, DType, Op, onnx, volume};
use ort::environment::Environment;
use ort::memory::MemoryInfo;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{Session, SessionOutputs};
use ort::value::{DynTensorValueType, PrimitiveTensorElementType, Shape, TensorRefMut};
use ort::{ErrorCode, ep, logging::LogLevel, session::SessionInputValue};
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CStr;

const KEEP: &[&str] = &["capi/libonnxruntime.so", "libonnxruntime_providers_shared", "libonnxruntime_providers_cuda"];
const PINNED: &str = "1.32.0";

pub static RUNTIME: Runtime = Runtime {
    name: "ort",
    export: Export { script: include_str!("repro.py.j2"), report: include_str!("report.md.j2"), ..Export::PLAIN },
    options: &[
        Setting { key: "opt", purpose: Purpose::Optimiser, read: |value| choice(value, &["on", "off"]) },
        DEVICE,
    ],
    package: Some(&Package {
        pinned: PINNED,
        // Before it, the wheel has no C library.
        oldest: "1.19.0",
        contents: Contents::Libraries(Libraries {
            cpu: &[Wheel {
                distribution: "onnxruntime",
                version: PINNED,
                sha256: "5a34fc4dfeb5a7b4a74c95dcba1e773d722abda720b474edf1b0c419dc6d163d",
                keep: KEEP,
            }],
            cuda: &[
                Wheel {
                    distribution: "onnxruntime-gpu",
                    version: PINNED,
                    sha256: "04d62a0c3df806ece84aa0021b5a5fa7f0ec4a677e96703fb6d7b64c49f12580",
                    keep: KEEP,
                },
                nvidia::CUDART,
                nvidia::NVRTC,
                nvidia::NVJITLINK,
                nvidia::CUBLAS,
                nvidia::CURAND,
                nvidia::CUFFT,
                nvidia::CUDNN,
            ],
            library: ("onnxruntime/capi", "libonnxruntime.so"),
        }),
    }),
    interpreted: false,
    finish_setup: |_| Ok(()),
    isa_environment: |_| vec![],
    footprint,
    documented_limit: |case, _| (case.opset < 7).then_some("ONNX Runtime supports models from opset 7"),
    open,
};

/// It computes float16 on float32 copies, and its optimiser copies 2-D tensors into blocks of 8 channels.
fn footprint(spec: &Spec, case: &Case, plan: &Plan) -> u64 {
    let blocked =
        !spec.has_optimiser_off() && case.dtype == DType::F32 && plan.axes.len() == 2 && plan.channels % 8 == 0;
    let copied = case.dtype == DType::F16 || blocked && !case.node.indices;
    cost::output_bytes(case, plan) + if copied { 4 * (plan.inputs() + plan.outputs()) as u64 } else { 0 }
}

struct Ort {
    environment: Environment,
    version: String,
    optimise: bool,
    gpu: bool,
    /// By operator, opset and type: the error, if the plainest such node has no kernel.
    kernels: RefCell<HashMap<(Op, i64, DType), Option<String>>>,
}

fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    if spec.on_gpu() {
        cuda::gpu_present()?;
        nvidia::preload(spec)?;
    }
    let path = setup::library(spec)?;
    // SAFETY: these are the signatures in onnxruntime_c_api.h, and the version is a static C string.
    let version = unsafe {
        let base = load(&path)?.get::<unsafe extern "system" fn() -> *const ort::sys::OrtApiBase>(b"OrtGetApiBase");
        let base = base.map_err(|_| anyhow!("{} is not ONNX Runtime: it has no OrtGetApiBase", path.display()))?;
        CStr::from_ptr(((*base()).GetVersionString)()).to_string_lossy().into_owned()
    };
    let environment = ort::init_from(&path)?.with_telemetry(false).build()?;
    environment.set_log_level(LogLevel::Fatal);
    let ort = Ort {
        environment,
        version,
        optimise: !spec.has_optimiser_off(),
        gpu: spec.on_gpu(),
        kernels: RefCell::default(),
    };
    if ort.gpu {
        let plain = Case { opset: 12, ..Case::plain(Op::MaxPool, 2) };
        ort.session(&onnx::model(&[&plain])).map_err(|error| anyhow!("{error}")).context("its CUDA provider fails")?;
    }
    Ok(Box::new(ort))
}

impl Ort {
    fn session(&self, model: &[u8]) -> ort::Result<Session> {
        // `Level3` is a number that older releases refuse.
        let level = if self.optimise { GraphOptimizationLevel::All } else { GraphOptimizationLevel::Disable };
        let mut builder = Session::builder(&self.environment)?
            .with_intra_threads(1)?
            .with_log_level(LogLevel::Fatal)?
            .with_optimization_level(level)?;
        builder = if self.gpu {
            let provider = ep::CUDA::default().with_tf32(false).build().error_on_failure();
            builder.with_execution_providers([provider])?.with_disable_cpu_fallback()?
        } else {
            // The arena rounds a large output up to a power of two, and hands out memory that is not poisoned.
            builder.with_execution_providers([ep::CPU::default().with_arena_allocator(false).build()])?
        };
        builder.commit_from_memory(model)
    }
}

impl Adapter for Ort {
    fn describe(&self) -> Description {
        Description { version: self.version.clone(), pack: 32, transforms: self.gpu, renews: false }
    }

    /// A fifth of all cases have a type without a kernel, and each would cost a model of its own.
    fn declines(&self, case: &Case) -> Option<String> {
        case.plan().ok()?;
        let (op, opset, dtype) = (case.op(), case.opset, case.dtype);
        let probe =
            || match self.session(&onnx::model(&[&Case { opset, dtype, ..Case::plain(op, 2) }])).map_err(Failure::from)
            {
                Err(Failure::Unsupported(why)) => Some(why),
                _ => None,
            };
        self.kernels.borrow_mut().entry((op, opset, dtype)).or_insert_with(probe).clone()
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let cases: Vec<&Case> = jobs.iter().map(|job| &job.case).collect();
        let mut session = self.session(&onnx::model(&cases))?;
        let mut buffers = Vec::new();
        for (nth, job) in jobs.iter().enumerate() {
            for (slot, tensor) in job.case.tensors().into_iter().enumerate().filter(|(_, tensor)| tensor.fed) {
                buffers.push((
                    onnx::prefix(nth, jobs.len()) + tensor.name,
                    (tensor.role != Role::Indices).then_some(job.case.dtype),
                    tensor.shape,
                    job.input(slot)?,
                ));
            }
        }
        let inputs = buffers.iter_mut().map(|(name, dtype, shape, buffer)| Ok((&**name, lend(*dtype, shape, buffer)?)));
        let inputs = inputs.collect::<ort::Result<Vec<_>>>()?;
        let outputs = poisoning(true, || session.run(inputs))?;
        let answer = |(nth, job): (usize, &Job)| {
            let prefix = onnx::prefix(nth, jobs.len());
            let y = output(&outputs, &format!("{prefix}y"), job.case.dtype.bytes())?;
            let indices =
                job.case.node.indices.then(|| output(&outputs, &format!("{prefix}indices"), 8)).transpose()?;
            Ok(vec![job.answer(y, indices)])
        };
        jobs.iter().enumerate().map(answer).collect()
    }
}

/// `buffer` as a tensor of `dtype`, or else of int64, without a copy.
fn lend<'a>(dtype: Option<DType>, shape: &[i64], buffer: &'a mut Buffer) -> ort::Result<SessionInputValue<'a>> {
    fn typed<'a, T: PrimitiveTensorElementType + std::fmt::Debug + 'static>(
        shape: &[i64],
        buffer: &'a mut Buffer,
    ) -> ort::Result<SessionInputValue<'a>> {
        let (data, shape) = (buffer.as_mut_ptr().cast(), Shape::new(shape.iter().copied()));
        // SAFETY: the buffer is aligned, holds exactly this shape of `T`, and is borrowed for as long as the tensor.
        Ok(unsafe { TensorRefMut::<T>::from_raw(MemoryInfo::default(), data, shape) }?.into())
    }
    let Some(dtype) = dtype else { return typed::<i64>(shape, buffer) };
    match dtype {
        DType::F32 => typed::<f32>(shape, buffer),
        DType::F64 => typed::<f64>(shape, buffer),
        DType::F16 => typed::<half::f16>(shape, buffer),
        DType::BF16 => typed::<half::bf16>(shape, buffer),
        DType::U8 => typed::<u8>(shape, buffer),
        DType::I8 => typed::<i8>(shape, buffer),
    }
}

fn output<'a>(outputs: &'a SessionOutputs, name: &str, width: usize) -> Result<Output<'a>, Failure> {
    let value = outputs.get(name).ok_or_else(|| Failure::Refused(format!("there is no output {name}")))?;
    let shape: &[i64] = value.shape();
    let len = volume(shape) as usize * width;
    let data = value.view().downcast::<DynTensorValueType>()?.data_ptr();
    // SAFETY: a session checks that an output has its declared type, so it holds `len` bytes, which `outputs` owns.
    let bytes = if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(data.cast(), len) } };
    Ok(Output { shape, bytes })
}

impl From<ort::Error> for Failure {
    fn from(error: ort::Error) -> Self {
        let text = error.message();
        let no_kernel = error.code() == ErrorCode::NotImplemented && text.contains("implementation for")
            || text.contains("Failed to find kernel for")
            || text.contains("fallback to CPU EP has been explicitly disabled");
        let too_new = text.contains("is under development") || text.contains("Unsupported model IR version");
        if no_kernel || too_new { Self::Unsupported(text.into()) } else { Self::Refused(text.into()) }
    }
}
