//! OpenVINO's C library, through the `openvino` crate.

use super::{THREAD_COUNT, declines, describe, device, properties};
use crate::adapter::{
    Adapter, Buffer, Failure, Input, Job, Model, Output, like_a_program, model_output, poisoning, threads,
};
use crate::cost;
use crate::protocol::Description;
use crate::runtimes::load;
use crate::setup;
use crate::spec::Spec;
use anyhow::{Context, Result, anyhow, ensure};
use convict_core::onnx::proto;
use convict_core::{Answer, Case, DType, Op, join, onnx};
use openvino::{Core, DeviceType, ElementType, InferRequest, InferenceError, PropertyKey, RwPropertyKey, Tensor};
use std::collections::HashMap;

const NO_RULE: &str = "No conversion rule";

struct OpenVino {
    core: Core,
    device: DeviceType<'static>,
    description: Description,
    /// Whether its ONNX reader has no rule for an operator.
    lacks: HashMap<Op, bool>,
    /// How many threads it has been given, unless the spec has settled that.
    threads: Option<usize>,
}

pub fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let path = setup::library(spec)?;
    super::passes::turn_off(spec, &path)?;
    // SAFETY: the symbol is only looked up.
    let is_openvino = unsafe { load(&path)?.get::<*const ()>(b"ov_core_create") }.is_ok();
    ensure!(is_openvino, "{} is not OpenVINO's C library: it has no ov_core_create", path.display());
    openvino_sys::library::load_from(&path).map_err(|error| anyhow!(error))?;
    let (mut core, name) = (Core::new()?, device(spec));
    let (device, build) = (DeviceType::from(name).to_owned(), openvino::version().build_number);
    let mut description = Description { version: build.split('-').next().unwrap_or(&build).into(), ..describe(spec) };
    if name != "CPU" {
        let present = core.available_devices()?;
        // Its virtual devices, such as AUTO, would fall back to the CPU without a word.
        let is_present = present.iter().any(|one| [name.into(), format!("{name}.0")].contains(&one.to_string()));
        ensure!(is_present, "there is no device {name}; this machine has {}", join(&present, ", "));
        let full_name = core.get_property(&device, &PropertyKey::DeviceFullName)?;
        (description.device, description.processor) = (Some(full_name), Some("gpu".into()));
    }
    // Profiling names the kernel that each node got.
    for (key, value) in
        [("PERF_COUNT".into(), "YES".into())].into_iter().chain(properties(spec, spec.threads().unwrap_or(0)))
    {
        let set = core.set_property(&device, &RwPropertyKey::Other(key.clone().into()), &value);
        set.with_context(|| format!("OpenVINO does not take {key}={value}"))?;
    }
    if !spec.family(super::PROPERTIES.key).is_empty() || spec.precision().is_some() {
        // It checks a property only when it compiles a model, and that must not pass for a refusal.
        let model = core.read_model_from_buffer(&onnx::model(&[&Case::plain(Op::MaxPool, 2)]), None)?;
        core.compile_model(&model, device.to_owned()).context("OpenVINO does not take these properties")?;
    }
    let is_settled =
        spec.named_threads().is_some() || spec.family(super::PROPERTIES.key).iter().any(|(key, _)| key == THREAD_COUNT);
    let threads = (name == "CPU" && !is_settled).then_some(1);
    Ok(Box::new(OpenVino { core, device, description, lacks: HashMap::new(), threads }))
}

impl OpenVino {
    fn set_threads(&mut self, case: &Case) -> Result<()> {
        let wanted = threads(case, None);
        if let Some(given) = self.threads.as_mut().filter(|given| **given != wanted) {
            self.core.set_property(&self.device, &RwPropertyKey::Other(THREAD_COUNT.into()), &wanted.to_string())?;
            *given = wanted;
        }
        Ok(())
    }
}

impl Adapter for OpenVino {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        let probe = || {
            let read = self.core.read_model_from_buffer(&onnx::model(&[&Case::plain(case.op(), 2)]), None);
            read.is_err_and(|error| error.message.is_some_and(|text| text.contains(NO_RULE)))
        };
        // No release lacks the first three, and asking would add a model to every fresh worker.
        let lacks = || !Op::CORE.contains(&case.op()) && *self.lacks.entry(case.op()).or_insert_with(probe);
        declines(case).or_else(|| lacks().then(|| format!("OpenVINO has no {}", case.op())))
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        // Declared before the request, which borrows its inputs, so that they are dropped after it.
        let (mut model, case) = (Model::new(jobs), &jobs[0].case);
        let failure = if case.network.is_some() { lacking_a_rule } else { Failure::from };
        let read = self.core.read_model_from_buffer(&model.bytes(), None).map_err(failure)?;
        self.set_threads(case)?;
        // It allocates room for the inputs too, used or not, and poison would make that resident.
        let huge = cost::input_bytes(case) > 64 << 20;
        // Scratch buffers are allocated here. Every finding is confirmed alone, so that is where they must be poison.
        let compiled = poisoning(!huge && jobs.len() == 1, || self.core.compile_model(&read, self.device.to_owned()))?;
        let mut request = poisoning(!huge, || compiled.create_infer_request())?;
        model.run(|inputs, due| {
            for Input { name, dtype, shape, buffer, .. } in inputs {
                request.set_tensor(name, &lend(element_type(*dtype), shape, buffer)?)?;
            }
            poisoning(!huge, || request.infer())?;
            let kernels = kernels(&request);
            let one = |&nth: &usize| {
                let (prefix, mut answers) = (onnx::prefix(nth, jobs.len()), answers(&request, jobs, nth)?);
                answers[0].kernel = kernels.iter().find(|(node, _)| node.starts_with(&prefix)).map(|own| own.1.clone());
                Ok(answers)
            };
            due.iter().map(one).collect()
        })
    }

    fn run_model(&mut self, model: &[u8], inputs: Option<&[proto::Tensor]>) -> Result<Vec<proto::Tensor>, Failure> {
        let read = self.core.read_model_from_buffer(model, None).map_err(lacking_a_rule)?;
        self.set_threads(&like_a_program())?;
        let compiled = self.core.compile_model(&read, self.device.to_owned())?;
        // It drops an input that nothing reads.
        let inputs = inputs.unwrap_or(&[]).iter().filter(|input| compiled.get_input_by_name(&input.name).is_ok());
        let copy = |input: &proto::Tensor| {
            let bytes = input.raw_data.as_deref().unwrap_or(&[]);
            let mut buffer = Buffer::zeroed(bytes.len())?;
            buffer.copy_from_slice(bytes);
            anyhow::Ok(buffer)
        };
        let inputs = inputs.map(|input| Ok((input, copy(input)?)));
        // Declared before the request, which borrows them. The crate cannot make a scalar of its own.
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut request = compiled.create_infer_request()?;
        for (input, buffer) in &mut inputs {
            let element = DType::from_onnx(input.data_type).map_or(ElementType::Boolean, element_type);
            request.set_tensor(&input.name, &lend(element, &input.dims, buffer)?)?;
        }
        request.infer()?;
        let one = |nth: usize| {
            let tensor = request.get_output_tensor_by_index(nth)?;
            let element = tensor.get_element_type()?;
            let own = DType::ALL.iter().find(|one| element_type(**one) == element).map(|one| one.onnx());
            let data_type = own.unwrap_or(if element == ElementType::Boolean { proto::BOOL } else { 0 });
            model_output(data_type, tensor.get_shape()?.get_dimensions(), |_| bytes_of(&tensor))
        };
        (0..compiled.get_output_size()?).map(one).collect()
    }
}

fn lacking_a_rule(error: InferenceError) -> Failure {
    match Failure::from(error) {
        Failure::Refused(text) if text.contains(NO_RULE) => Failure::Unsupported(text),
        other => other,
    }
}

fn bytes_of(tensor: &Tensor) -> Result<&[u8], Failure> {
    Ok(if tensor.get_size()? == 0 { &[] } else { tensor.get_raw_data()? })
}

/// The name and the kernel of each pooling or convolution node that ran. The crate has no call for this.
fn kernels(request: &InferRequest) -> Vec<(String, String)> {
    let mut list = openvino_sys::ov_profiling_info_list_t { profiling_infos: std::ptr::null_mut(), size: 0 };
    // SAFETY: `InferRequest` is nothing but this pointer, which the transmute checks by size. After success the list
    // holds `size` entries of C strings, until it is freed.
    unsafe {
        let raw = std::mem::transmute::<InferRequest, *mut openvino_sys::ov_infer_request_t>(std::ptr::read(request));
        let status = openvino_sys::ov_infer_request_get_profiling_info(raw, &mut list);
        if InferenceError::convert(status, None).is_err() || list.size == 0 {
            return vec![];
        }
        let text = |text| std::ffi::CStr::from_ptr(text).to_string_lossy().into_owned();
        let nodes = std::slice::from_raw_parts(list.profiling_infos, list.size).iter();
        let windowed = nodes.filter(|node| {
            ["Pool", "Convolution", "Deconvolution"].iter().any(|word| text(node.node_type).contains(word))
        });
        let kernels = windowed.map(|node| (text(node.node_name), text(node.exec_type))).collect();
        openvino_sys::ov_profiling_info_list_free(&mut list);
        kernels
    }
}

fn element_type(dtype: DType) -> ElementType {
    match dtype {
        DType::F32 => ElementType::F32,
        DType::F64 => ElementType::F64,
        DType::F16 => ElementType::F16,
        DType::BF16 => ElementType::Bf16,
        DType::U8 => ElementType::U8,
        DType::I8 => ElementType::I8,
        DType::U16 => ElementType::U16,
        DType::I16 => ElementType::I16,
        DType::U4 => ElementType::U4,
        DType::I4 => ElementType::I4,
        DType::I32 => ElementType::I32,
        DType::I64 => ElementType::I64,
    }
}

/// `buffer` as a tensor, without a copy. The crate has no constructor for this.
fn lend(element: ElementType, shape: &[i64], buffer: &mut Buffer) -> Result<Tensor, InferenceError> {
    let mut dims = shape.to_vec();
    let shape = openvino_sys::ov_shape_t { rank: dims.len() as i64, dims: dims.as_mut_ptr() };
    let mut raw = std::ptr::null_mut();
    // SAFETY: the buffer holds exactly this shape and type, and the caller keeps it for as long as the request.
    // `Tensor` is nothing but this pointer, which the transmute checks by size, and it frees the handle on drop.
    unsafe {
        let data = buffer.as_mut_ptr().cast();
        let status = openvino_sys::ov_tensor_create_from_host_ptr(element.into(), shape, data, &mut raw);
        InferenceError::convert(status, None)?;
        Ok(std::mem::transmute::<*mut openvino_sys::ov_tensor_t, Tensor>(raw))
    }
}

fn answers(request: &InferRequest, jobs: &[Job], nth: usize) -> Result<Vec<Answer>, Failure> {
    let fetch = |name: &str, wanted: ElementType| {
        let tensor = request.get_tensor(name)?;
        match tensor.get_element_type()? {
            found if found == wanted => Ok((tensor.get_shape()?, tensor)),
            found => Err(Failure::Refused(format!("output {name} is {found}, not {wanted}"))),
        }
    };
    fn view((shape, tensor): &(openvino::Shape, Tensor)) -> Result<Output<'_>, Failure> {
        Ok(Output { shape: shape.get_dimensions(), bytes: bytes_of(tensor)? })
    }
    let outputs = Model::outputs(jobs, nth).into_iter().map(|(name, dtype)| fetch(&name, element_type(dtype)));
    let outputs = outputs.collect::<Result<Vec<_>, _>>()?;
    Ok(jobs[nth].answers(&outputs.iter().map(view).collect::<Result<Vec<_>, _>>()?))
}

impl From<InferenceError> for Failure {
    fn from(error: InferenceError) -> Self {
        Self::Refused(error.message.unwrap_or_else(|| error.kind.to_string()))
    }
}
