//! ONNX Runtime's C library, through the `ort` crate.

use super::provider::Provider;
use super::{Engine, Level, config, provider_options, webgpu};
use crate::adapter::{
    Adapter, Buffer, Failure, Input, Job, Model, Output, like_a_program, model_output, poisoning, threads,
};
use crate::protocol::Description;
use crate::runtimes::{fence, gpu, load, nvidia};
use crate::setup;
use crate::spec::Spec;
use anyhow::{Context, Result, anyhow};
use convict_core::onnx::proto::Tensor;
use convict_core::{Answer, Case, DType, volume};
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::Allocator;
use ort::memory::MemoryInfo;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{Session, SessionInputValue, SessionOutputs};
use ort::value::{DynTensor, ValueRef, ValueType};
use ort::value::{DynTensorValueType, PrimitiveTensorElementType, Shape, TensorRefMut};
use std::ffi::CStr;

pub struct Native {
    provider: Provider,
    environment: Environment,
    description: Description,
    level: Level,
    threads: Option<usize>,
    is_fenced: bool,
    config: Vec<(String, String)>,
    /// The provider's options for a model that does not prefer NCHW, and for one that does.
    options: [Vec<(String, String)>; 2],
}

pub fn open(spec: &Spec) -> Result<Native> {
    if spec.on_cuda() {
        gpu::present()?;
        nvidia::preload(spec)?;
    }
    let path = setup::library(spec)?;
    // SAFETY: these are the signatures in onnxruntime_c_api.h. The table and the version are static.
    let (base, version) = unsafe {
        let base = load(&path)?.get::<unsafe extern "system" fn() -> *const ort::sys::OrtApiBase>(b"OrtGetApiBase");
        let base = &*base.map_err(|_| anyhow!("{} is not ONNX Runtime: it has no OrtGetApiBase", path.display()))?();
        (base, CStr::from_ptr((base.GetVersionString)()).to_string_lossy().into_owned())
    };
    let mut description = Description { version, pack: 32, ..Description::default() };
    let environment = ort::init_from(&path)?.with_telemetry(false).build()?;
    environment.set_log_level(LogLevel::Fatal);
    webgpu::prepare(spec);
    let provider = Provider::of(spec, base, &environment)?;
    if provider.name() == webgpu::NAME {
        description = webgpu::load_driver(spec, description)?;
    } else if !matches!(provider, Provider::Cpu) {
        (description.device, description.transforms) = (Some(provider.name()), true);
    }
    let (level, threads) = (Level::of(spec), spec.named_threads());
    let options = [false, true].map(|prefers_nchw| provider_options(spec, prefers_nchw));
    Ok(Native {
        provider,
        environment,
        description,
        level,
        threads,
        is_fenced: fence::is_wanted(spec),
        config: config(spec),
        options,
    })
}

impl Native {
    /// A session of `model`, with the settings that `case` asks for.
    pub fn load(&self, model: &[u8], case: &Case) -> ort::Result<Session> {
        let level = match self.level {
            Level::Off => GraphOptimizationLevel::Disable,
            Level::Basic => GraphOptimizationLevel::Level1,
            Level::Extended => GraphOptimizationLevel::Level2,
            // `Level3` is a number that older releases refuse.
            Level::All => GraphOptimizationLevel::All,
        };
        let mut builder = Session::builder(&self.environment)?
            .with_intra_threads(threads(case, self.threads))?
            .with_log_level(LogLevel::Fatal)?
            .with_optimization_level(level)?;
        if self.is_fenced {
            // Both would carve many tensors out of one block.
            builder = builder
                .with_memory_pattern(false)?
                .with_execution_providers([ort::ep::CPU::default().with_arena_allocator(false).build()])?;
        }
        for (key, value) in &self.config {
            builder = builder.with_config_entry(key, value)?;
        }
        self.provider.append(&mut builder, &self.options[usize::from(case.prefers_nchw)])?;
        builder.commit_from_memory(model)
    }
}

impl Engine for Native {
    fn optimise(&mut self, level: Level) {
        self.level = level;
    }
}

impl Adapter for Native {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn declines(&mut self, _: &Case) -> Option<String> {
        None
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let mut model = Model::new(jobs);
        let mut session = self.load(&model.bytes(), &jobs[0].case)?;
        model.run(|inputs, due| {
            let lent = inputs
                .iter_mut()
                .map(|Input { name, dtype, shape, buffer, .. }| Ok((&**name, lend(*dtype, shape, buffer)?)));
            let lent = lent.collect::<ort::Result<Vec<_>>>()?;
            let outputs = poisoning(true, || session.run(lent))?;
            let answers = |&nth: &usize| {
                let own =
                    Model::outputs(jobs, nth).into_iter().map(|(name, dtype)| output(&outputs, &name, dtype.bytes()));
                Ok(jobs[nth].answers(&own.collect::<Result<Vec<_>, _>>()?))
            };
            due.iter().map(answers).collect()
        })
    }

    fn run_model(&mut self, model: &[u8], inputs: Option<&[Tensor]>) -> Result<Vec<Tensor>, Failure> {
        let mut session = self.load(model, &like_a_program())?;
        let Some(inputs) = inputs else {
            return Ok(session.outputs().iter().map(|one| declared(one.dtype())).collect());
        };
        let mut values = Vec::new();
        for own in session.inputs() {
            let input = inputs.iter().find(|input| input.name == own.name()).context("an input is missing")?;
            let element = own.dtype().tensor_type().filter(|_| declared(own.dtype()).data_type == input.data_type);
            let shape = Shape::new(input.dims.iter().copied());
            let mut value =
                DynTensor::new(&Allocator::default(), element.context("an input has another type")?, shape)?;
            if let Some(bytes) = input.raw_data.as_ref().filter(|bytes| !bytes.is_empty()) {
                // SAFETY: the tensor has the type and the shape of `input`, whose data fills those.
                unsafe { value.data_ptr_mut().cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
            }
            values.push((input.name.clone(), value));
        }
        let outputs = session.run(values)?;
        let one = |(name, value): (&str, ValueRef)| {
            let header = declared(value.dtype());
            model_output(header.data_type, &header.dims, |width| Ok(output(&outputs, name, width)?.bytes))
        };
        outputs.iter().map(one).collect()
    }
}

/// A tensor of this type and shape, without elements. What is no tensor has the type 0.
fn declared(declaration: &ValueType) -> Tensor {
    let data_type = declaration.tensor_type().map_or(0, |own| ort::sys::ONNXTensorElementDataType::from(own) as i32);
    Tensor { data_type, dims: declaration.tensor_shape().map_or(vec![], |shape| shape.to_vec()), ..Tensor::default() }
}

/// `buffer` as a tensor of `dtype`, without a copy.
fn lend<'a>(dtype: DType, shape: &[i64], buffer: &'a mut Buffer) -> ort::Result<SessionInputValue<'a>> {
    fn typed<'a, T: PrimitiveTensorElementType + std::fmt::Debug + 'static>(
        shape: &[i64],
        buffer: &'a mut Buffer,
    ) -> ort::Result<SessionInputValue<'a>> {
        let (data, shape) = (buffer.as_mut_ptr().cast(), Shape::new(shape.iter().copied()));
        // SAFETY: the buffer is aligned, holds exactly this shape of `T`, and is borrowed for as long as the tensor.
        Ok(unsafe { TensorRefMut::<T>::from_raw(MemoryInfo::default(), data, shape) }?.into())
    }

    match dtype {
        DType::F32 => typed::<f32>(shape, buffer),
        DType::F64 => typed::<f64>(shape, buffer),
        DType::F16 => typed::<half::f16>(shape, buffer),
        DType::BF16 => typed::<half::bf16>(shape, buffer),
        DType::U8 => typed::<u8>(shape, buffer),
        DType::I8 => typed::<i8>(shape, buffer),
        DType::U16 => typed::<u16>(shape, buffer),
        DType::I16 => typed::<i16>(shape, buffer),
        DType::U4 | DType::I4 => unreachable!("no graph input has 4 bits"),
        DType::I32 => typed::<i32>(shape, buffer),
        DType::I64 => typed::<i64>(shape, buffer),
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
        Self::Refused(error.message().into())
    }
}
