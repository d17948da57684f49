//! Loads a libtorch, hands it a case's tensors, and reads its outputs.

use super::layout::Layout;
use super::mapping::{Call, renumber};
use super::{bridge, extras, link, passes};
use crate::adapter::{Adapter, Buffer, Failure, Job, Output, fence, fingerprint, poisoning, threads};
use crate::protocol::Description;
use crate::runtimes::{gpu, load};
use crate::setup;
use crate::spec::Spec;
use anyhow::{Context, Result, bail, ensure};
use convict_core::{Answer, Case, DType, join, volume};
use tch::{Device, Kind, TchError, Tensor};

/// An error with one of these says that libtorch, or the engine, has no such kernel.
const LACKS: &[&str] = &["not implemented for", "backend doesn't support", "ONEDNN only supports"];

struct Torch {
    version: String,
    device: Device,
}

pub fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    if spec.on_cuda() {
        gpu::present()?;
    }
    let path = setup::library(spec)?;
    let folder = path.parent().context("the library has no folder")?;
    let library = load(&path)?;
    // SAFETY: the symbol, `at::get_num_threads()`, is only looked up.
    let is_torch = unsafe { library.get::<*const ()>(b"_ZN2at15get_num_threadsEv") }.is_ok();
    ensure!(is_torch, "{} is not libtorch_cpu", path.display());
    if spec.on_cuda() {
        load(&folder.join("libtorch_cuda.so"))?;
    }
    link::link(load(&bridge::build(spec)?)?)?;
    let device = if spec.on_cuda() { Device::Cuda(0) } else { Device::Cpu };
    let mut torch = Torch { version: super::version(&path).unwrap_or("local".into()), device };
    torch.self_check()?;
    Ok(Box::new(torch))
}

impl From<TchError> for Failure {
    fn from(error: TchError) -> Self {
        let TchError::Torch(text) = error else { return anyhow::Error::from(error).into() };
        let is_of_the_stack = |line: &&str| line.starts_with("Exception raised from") || line.starts_with("frame #");
        let text = join(text.trim().lines().take_while(|line| !is_of_the_stack(line)), "\n");
        if LACKS.iter().any(|words| text.contains(words)) { Self::Unsupported(text) } else { Self::Refused(text) }
    }
}

fn kind(dtype: DType) -> Result<Kind, Failure> {
    Ok(match dtype {
        DType::F16 => Kind::Half,
        DType::BF16 => Kind::BFloat16,
        DType::F32 => Kind::Float,
        DType::F64 => Kind::Double,
        DType::U8 => Kind::Uint8,
        DType::I8 => Kind::Int8,
        DType::I32 => Kind::Int,
        DType::I64 => Kind::Int64,
        other => return Err(Failure::Unsupported(format!("libtorch has no {other}"))),
    })
}

impl Adapter for Torch {
    fn describe(&self) -> Description {
        let (version, transforms) = (self.version.clone(), self.device.is_cuda());
        Description { version, transforms, takes_calls: true, ..Description::default() }
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        let has_no_engine = case.quantisation.is_some() && self.device.is_cuda();
        Call::of(case).err().or(has_no_engine.then_some("libtorch's quantised engines are for the CPU".into()))
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        // A backward pass that strays damages the heap, which may show hundreds of cases later.
        fence::around(jobs[0].case.backward.is_some(), || {
            // It has no sessions, but it keeps kernels and scratch memory from call to call. The grown case may have no mapping.
            if let Some(earlier) = jobs[0].earlier().filter(|earlier| self.declines(&earlier.case).is_none()) {
                self.call(&earlier)?;
            }
            Ok(vec![self.call(&jobs[0])?])
        })?
    }
}

impl Torch {
    /// The bridge may have been compiled against another release.
    fn self_check(&mut self) -> Result<()> {
        let case = "MaxPool x=1x1x4 kernel_shape=2 strides=2 indices data=[1,5,7,3]".parse()?;
        match self.call(&Job::new(case, None)) {
            Ok(answers) if answers[0].values == [5.0, 7.0] && answers[0].indices == [1, 2] => Ok(()),
            Err(Failure::Refused(why) | Failure::Unsupported(why) | Failure::Unchecked(why)) => {
                bail!("this libtorch fails a plain max pool: {why}")
            }
            _ => bail!("this libtorch does not fit the bridge: a plain max pool came back wrong"),
        }
    }

    fn call(&self, job: &Job) -> Result<Vec<Answer>, Failure> {
        let (case, call) = (&job.case, Call::of(&job.case).map_err(Failure::Unsupported)?);
        if tch::get_num_threads() != threads(case, None) as i32 {
            tch::set_num_threads(threads(case, None) as i32);
        }
        let engine = call.quantised.as_ref().and_then(|own| own.engine);
        if !extras::choose_kernels(call.onednn, engine) {
            return Err(Failure::Unsupported(format!("this build has no {} engine", engine.unwrap_or_default())));
        }
        let slots = 0..case.tensors().len();
        let buffers = slots.map(|slot| Layout::of(case, slot).build(job, slot)).collect::<Result<Vec<_>>>()?;
        let prints = || Vec::from_iter(buffers.iter().map(|buffer| fingerprint(job, buffer)));
        let before = prints();
        let mut answers = self.answers(job, &poisoning(true, || self.outputs(case, &call, &buffers))?)?;
        answers[0].overwrote_input = prints() != before;
        Ok(answers)
    }

    /// Dense, and on the host. They may refer to `buffers`.
    fn outputs(&self, case: &Case, call: &Call, buffers: &[Buffer]) -> Result<Vec<Tensor>, Failure> {
        let mut tensors = Vec::new();
        for (slot, (own, buffer)) in case.tensors().iter().zip(buffers).enumerate() {
            let strides = Layout::of(case, slot).strides(&own.shape);
            // SAFETY: the buffer was built in that layout, and outlives every tensor of the call.
            let tensor =
                unsafe { Tensor::f_from_blob(buffer.as_ptr(), &own.shape, &strides, kind(own.dtype)?, Device::Cpu) }?;
            tensors.push(if self.device.is_cuda() { passes::copied(&tensor, &strides, self.device)? } else { tensor });
        }
        let fetch = |output: Tensor| match () {
            () if !output.defined() => Err(Failure::Refused("an output is undefined".into())),
            () if output.device() != self.device => {
                Err(Failure::Refused("the result was computed on the CPU, not on the GPU".into()))
            }
            () => Ok(output.f_to(Device::Cpu)?.f_contiguous()?),
        };
        passes::run(call, tensors)?.into_iter().map(fetch).collect()
    }

    fn answers(&self, job: &Job, outputs: &[Tensor]) -> Result<Vec<Answer>, Failure> {
        let (shapes, mut all) = (Vec::from_iter(outputs.iter().map(Tensor::size)), Vec::new());
        for ((output, shape), (name, dtype)) in outputs.iter().zip(&shapes).zip(job.case.outputs()) {
            if output.f_kind()? != kind(dtype)? {
                return Err(Failure::Refused(format!("{name} is {:?}, not {dtype}", output.f_kind()?)));
            }
            let len = volume(shape) as usize * dtype.bytes();
            // An empty tensor has a null pointer.
            let start = if len == 0 { std::ptr::dangling() } else { output.data_ptr().cast_const().cast() };
            // SAFETY: it is dense, and of that type.
            let bytes = unsafe { std::slice::from_raw_parts(start, len) };
            all.push(Output { shape, bytes });
        }
        let mut answers = job.answers(&all);
        renumber(&mut answers[0], &job.case);
        Ok(answers)
    }
}
