//! libtorch, through a small C++ library.

mod abi;
pub(super) mod bridge;
mod layout;
mod mapping;

use super::{fence, gpu, limits_this_cpu, load, nvidia, onednn_environment};
use crate::adapter::{Adapter, Failure, Job, Output, fingerprint, poisoning, threads};
use crate::cost;
use crate::package::{Contents, Edition, Libraries, Package, Wheel};
use crate::protocol::Description;
use crate::setup;
use crate::spec::{DEVICE, Export, Runtime, Spec};
use abi::{Call, Callback, Function, Reply, View};
use anyhow::{Context, Result, bail, ensure};
use convict_core::tensor::Tensor;
use convict_core::{Answer, Attr, Case, Hint, Isa, Op, unravel, volume};
use layout::Layout;
use std::ffi::c_void;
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
        script: include_str!("repro.py.j2"),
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
    finish_setup: |spec| bridge::build(spec).map(drop),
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
    open,
    loads_onnx: false,
    ..Runtime::PLAIN
};

/// The call that the exported script makes.
fn export_context(_: &Spec, case: &Case) -> Result<serde_json::Value> {
    let call = mapping::arguments(case).map_err(anyhow::Error::msg)?;
    let strides = |(slot, tensor): (usize, Tensor)| {
        let strides = Layout::of(case, slot).strides(&tensor.shape);
        let is_plain = strides == Layout::default().strides(&tensor.shape);
        serde_json::json!({ "strides": strides, "is_plain": is_plain })
    };
    let layouts: Vec<_> = case.tensors().into_iter().enumerate().map(strides).collect();
    Ok(serde_json::json!({ "call": call, "layouts": layouts, "onednn": !case.hints.contains(&Hint::NoOneDnn) }))
}

fn isa_environment(isa: Isa) -> Vec<(&'static str, &'static str)> {
    let capability = (
        "ATEN_CPU_CAPABILITY",
        match isa {
            Isa::Sse41 => "default",
            Isa::Avx2 => "avx2",
            _ => "avx512",
        },
    );
    onednn_environment(isa).into_iter().chain(limits_this_cpu(isa).then_some(capability)).collect()
}

type Entry = unsafe extern "C" fn(&Call, *mut c_void, Callback);

struct Torch {
    entry: Entry,
    version: String,
    gpu: bool,
}

fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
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
    let bridge = bridge::build(spec)?;
    // SAFETY: the bridge was built from the source in this binary, which its file name vouches for.
    let entry = *unsafe { load(&bridge)?.get::<Entry>(b"convict_torch_call") }?;
    let mut torch = Torch { entry, version: version(&path).unwrap_or("local".into()), gpu: spec.on_cuda() };
    torch.self_check()?;
    Ok(Box::new(torch))
}

/// From the wheel's `version.py`, or the `build-version` of a libtorch archive.
fn version(library: &Path) -> Option<String> {
    let read = |name: &str| std::fs::read_to_string(library.parent()?.parent()?.join(name)).ok();
    let from_wheel = || Some(read("version.py")?.split("__version__ = ").nth(1)?.split(['\'', '"']).nth(1)?.to_owned());
    Some(from_wheel().or_else(|| read("build-version"))?.trim().split('+').next()?.to_owned())
}

impl Torch {
    /// The bridge may have been compiled against another release.
    fn self_check(&mut self) -> Result<()> {
        let case = "MaxPool x=1x1x4 kernel_shape=2 strides=2 indices data=[1,5,7,3]".parse()?;
        match self.run(&[Job::new(case, None)]) {
            Ok(answers) if answers[0][0].values == [5.0, 7.0] && answers[0][0].indices == [1, 2] => Ok(()),
            Ok(_) => bail!("this libtorch does not fit the bridge: a plain max pool came back wrong"),
            Err(Failure::Hung(_)) => bail!("this libtorch hangs on a plain max pool"),
            Err(
                Failure::Refused(why)
                | Failure::Unsupported(why)
                | Failure::Unchecked(why)
                | Failure::Crashed { how: why, .. },
            ) => {
                bail!("this libtorch fails a plain max pool: {why}")
            }
        }
    }
}

impl Adapter for Torch {
    fn describe(&self) -> Description {
        Description { version: self.version.clone(), transforms: self.gpu, ..Description::default() }
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        let fills_its_gaps = case.is_large() && case.hints.contains(&Hint::InputGaps);
        mapping::arguments(case).err().or(fills_its_gaps.then(|| "a large input cannot have gaps".into()))
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        // It has no sessions, but it keeps kernels and scratch memory from call to call. The grown case may have no mapping.
        if let Some(earlier) = jobs[0].earlier().filter(|earlier| self.declines(&earlier.case).is_none()) {
            self.call(&earlier)?;
        }
        Ok(vec![vec![self.call(&jobs[0])?]])
    }
}

impl Torch {
    fn call(&mut self, job: &Job) -> Result<Answer, Failure> {
        let case = &job.case;
        let arguments = mapping::arguments(case).map_err(Failure::Unsupported)?;
        let tensors = case.tensors();
        if tensors.iter().any(|tensor| tensor.shape.len() > abi::MAX_RANK) {
            return Err(Failure::Unsupported("the bridge takes tensors of up to five axes".into()));
        }
        let buffers =
            (0..tensors.len()).map(|slot| Layout::of(case, slot).build(job, slot)).collect::<Result<Vec<_>>>()?;
        let view = |slot: usize| {
            tensors.get(slot).map_or(View::ABSENT, |tensor| view(&buffers[slot], &tensor.shape, Layout::of(case, slot)))
        };
        let padded = |values: &[i64]| std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(0));
        let call = Call {
            function: match case.op() {
                Op::MaxPool if case.node.indices => Function::MaxPoolWithIndices,
                Op::MaxPool => Function::MaxPool,
                Op::AveragePool => Function::AvgPool,
                Op::Conv | Op::QLinearConv | Op::ConvInteger => Function::Conv,
                Op::ConvTranspose => Function::ConvTranspose,
                Op::LpPool if arguments.is_lp_pool => Function::LpPool,
                Op::LpPool => Function::PowersPooled,
                Op::GlobalAveragePool => Function::AdaptiveAvgPool,
                Op::GlobalMaxPool => Function::AdaptiveMaxPool,
                Op::GlobalLpPool => Function::Norm,
                Op::MaxUnpool => Function::MaxUnpool,
            },
            element_type: case.dtype.onnx(),
            cuda: self.gpu,
            onednn: !case.hints.contains(&Hint::NoOneDnn),
            threads: threads(case, None) as i32,
            x: view(0),
            weight: view(1),
            bias: view(2),
            kernel: padded(&arguments.kernel),
            stride: padded(&arguments.stride),
            padding: padded(&arguments.padding),
            dilation: padded(&arguments.dilation),
            output_padding: padded(&arguments.output_padding),
            output_size: padded(case.plan().as_ref().map_or(&[], |plan| &plan.shape[2..])),
            p: case.node.p(),
            groups: case.node.group(),
            ceil_mode: arguments.ceil_mode,
            count_include_pad: case.node.flag(Attr::CountIncludePad),
        };
        let mut pending = Pending { job, result: Err(Failure::Unchecked("the bridge did not reply".into())) };
        let prints = || Vec::from_iter(buffers.iter().map(|buffer| fingerprint(job, buffer)));
        let before = prints();
        // SAFETY: the views point into `buffers`, and `receive` gets the `Pending` that it expects.
        poisoning(true, || unsafe { (self.entry)(&call, (&raw mut pending).cast(), receive) });
        pending.result.map(|answer| Answer { overwrote_input: prints() != before, ..answer })
    }
}

fn view(bytes: &[u8], shape: &[i64], layout: Layout) -> View {
    let mut view = View { data: bytes.as_ptr(), rank: shape.len(), ..View::ABSENT };
    view.shape[..shape.len()].copy_from_slice(shape);
    view.strides[..shape.len()].copy_from_slice(&layout.strides(shape));
    view
}

struct Pending<'a> {
    job: &'a Job,
    result: Result<Answer, Failure>,
}

/// # Safety
/// `context` is a `Pending`, and `reply` is as abi.rs describes it.
unsafe extern "C" fn receive(context: *mut c_void, reply: &Reply) {
    // SAFETY: by this function's contract.
    let pending = unsafe { &mut *context.cast::<Pending>() };
    if !reply.error.is_null() {
        // SAFETY: by this function's contract.
        let text = String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(reply.error, reply.error_len) });
        let text = text.split("\nException raised from").next().unwrap_or("").trim().to_owned();
        let no_kernel = text.contains("not implemented for");
        pending.result = Err(if no_kernel { Failure::Unsupported(text) } else { Failure::Refused(text) });
        return;
    }
    fn output(view: &View, width: usize) -> Output<'_> {
        let shape = &view.shape[..view.rank];
        // SAFETY: the bridge returns contiguous tensors: the input's type for y, and int64 for the indices.
        Output { shape, bytes: unsafe { std::slice::from_raw_parts(view.data, volume(shape) as usize * width) } }
    }
    let case = &pending.job.case;
    let indices = (!reply.indices.data.is_null()).then(|| output(&reply.indices, 8));
    let mut answer = pending.job.answer(output(&reply.y, case.dtype.bytes()), indices);
    renumber(&mut answer, case);
    pending.result = Ok(answer);
}

/// libtorch counts indices row-major within one plane. One that is outside its plane is left as it came.
fn renumber(answer: &mut Answer, case: &Case) {
    let (sizes, pixels) = (&case.x[2..], volume(answer.shape.get(2..).unwrap_or(&[])));
    for nth in 0..answer.indices.len() {
        let mut index = answer.indices[nth];
        if (0..volume(sizes)).contains(&index) {
            if case.node.flag(Attr::StorageOrder) {
                index = unravel(index, sizes).iter().zip(sizes).rev().fold(0, |index, (at, size)| index * size + at);
            }
            answer.indices[nth] = index + answer.position(nth) / pixels * volume(sizes);
        }
    }
}
