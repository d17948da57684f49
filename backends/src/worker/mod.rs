//! The inside of a worker process: load one runtime, then answer requests until the pipe closes.

pub(crate) mod site;
mod tracer;

use crate::adapter::{Adapter, Failure, Job};
use crate::coverage;
use crate::protocol::{self, Greeting, Item, NoGpu, PANIC, Reply, Request};
use crate::runtimes::cuda::Kernels;
use crate::runtimes::{fence, gpu};
use crate::sanitizer;
use crate::spec::{Origin, Spec};
use anyhow::{Context, Result};
use convict_core::onnx::proto::{Graph, Message};
use convict_core::{Answer, Case, Op, Outcome};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::os::fd::{AsFd, FromRawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use tracer::Tracer;

pub use crate::adapter::fence::FENCE;

/// Every process that loads a runtime has these.
pub const ENVIRONMENT: [(&str, &str); 6] = [
    // Otherwise TBB binds its own libraries past the binary's allocator, and frees that one's blocks with glibc.
    ("TBB_ENABLE_SANITIZERS", "1"),
    // Official builds upload telemetry unless this is set before the library loads.
    ("ORT_DISABLE_TELEMETRY", "1"),
    // cuDNN and cuBLAS otherwise round float32 inputs to 10 bits.
    ("NVIDIA_TF32_OVERRIDE", "0"),
    ("OMP_NUM_THREADS", "1"),
    ("MKL_NUM_THREADS", "1"),
    ("RUST_BACKTRACE", "0"),
];

/// Whether small blocks may come from the faster allocator that the binary brings.
pub static FAST_HEAP: AtomicBool = AtomicBool::new(false);

/// Lets small blocks come from the faster allocator, unless `CONVICT_MALLOC=system` says not to.
pub fn use_fast_heap() {
    let system = std::env::var("CONVICT_MALLOC").is_ok_and(|choice| choice.trim().eq_ignore_ascii_case("system"));
    FAST_HEAP.store(!system, Ordering::Relaxed);
}

/// Serves `spec` on standard input and output.
pub fn serve(spec: &Spec) -> Result<()> {
    std::panic::set_hook(Box::new(|panic| crate::tell!("{PANIC}: {panic}")));
    keep_freed_memory();
    // Runtimes print to standard output, so frames go out through a private copy of it.
    let mut output = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
    // SAFETY: this is the only thread, and nothing else reads descriptor 0.
    let mut input = unsafe {
        libc::dup2(2, 1);
        // If the parent has gone already, the closed pipe ends this process instead.
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        // Crashes are routine here, and a core file of a runtime is gigabytes.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // Rust's handler for stack overflows would report a runtime's as an abort of its own.
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        libc::signal(libc::SIGBUS, libc::SIG_DFL);

        ENVIRONMENT.iter().for_each(|(key, value)| std::env::set_var(key, value));
        File::from_raw_fd(0)
    };
    site::prepare();
    let mut backend = match (spec.runtime.open)(spec).and_then(|backend| fence::start(spec).map(|()| backend)) {
        Ok(backend) => backend,
        Err(error) => {
            let greeting = match error.downcast::<NoGpu>() {
                Ok(NoGpu(why)) => Greeting::NoGpu(why),
                Err(error) => Greeting::Unavailable(format!("{error:#}")),
            };
            return Ok(output.write_all(&protocol::frame(&greeting, &[]))?);
        }
    };
    // AddressSanitizer has handlers of its own, which name the line.
    if !sanitizer::has_asan() {
        site::watch();
    }
    // A child that is renewed has a context of its own.
    let has_context = spec.on_cuda() && !backend.describe().renews && gpu::present().is_ok();
    if has_context {
        warm_up(&mut *backend);
    }
    output.write_all(&protocol::frame(&Greeting::Ready(backend.describe()), &[]))?;
    let (mut frame, mut served, mut second_opinion) = (Vec::new(), 0, None);
    let mut tracer = Tracer::default();
    while protocol::read(&mut input, &mut frame)? {
        let (mut request, blob): (Request<Case>, _) = protocol::parse(&frame).context(PANIC)?;
        if let Some(model) = &request.model {
            output.write_all(&protocol::frame(&answer_model(&mut *backend, model).err().map(Outcome::from), &[]))?;
            continue;
        }
        request.file.iter_mut().for_each(|file| file.bytes = blob.into());
        request.heap.into_iter().for_each(make_holes);
        // A finding is confirmed by a fresh worker's first model or two, which should meet the heap that a user's process has.
        served += request.cases.len();
        if served > 2 {
            use_fast_heap();
        }
        // convict's own kernels need no second opinion from themselves.
        let opinion = request.second_opinion.as_ref().filter(|_| spec.origin("") != Origin::Convict);
        if let Some(opinion) = opinion.filter(|_| second_opinion.is_none()) {
            // Without it the case is still judged at its probes.
            second_opinion = opinion.parse().ok().and_then(|spec| Kernels::open(&spec).ok());
        }
        let reply = answer(&mut *backend, request, second_opinion.as_mut(), &mut tracer);
        if has_context {
            gpu::abort_if_spoilt();
        }
        output.write_all(&reply.into_frame())?;
    }
    Ok(())
}

/// A model or a batch allocates and frees many megabytes, which glibc would hand back and fault in each time.
pub fn keep_freed_memory() {
    // SAFETY: mallopt only sets parameters of the allocator.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 16 << 20);
    }
}

/// Moves the blocks that the runtime gets next. Fresh workers of one build otherwise all have the same heap, so a stray
/// write may always be fatal there, and never in the same code at another path.
fn make_holes(seed: u64) {
    let roll = |nth: u64| BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, nth)) as usize;
    let block = |nth| std::hint::black_box(vec![0_u8; 1 + roll(nth) % (32 << (nth % 8))]);
    let mut blocks: Vec<_> = (0..512).map(block).collect();
    blocks.retain(|block| block.len() % 2 == 0);
    std::mem::forget(blocks);
}

/// The first Conv on a GPU loads libraries for many seconds, which must not pass for a hang.
fn warm_up(backend: &mut dyn Adapter) {
    for op in Op::CORE {
        let item = Item { case: Case { opset: 19, ..Case::plain(op, 2) }, probes: None };
        let _ = prepare(backend, item, None).and_then(|job| backend.run(&[job]));
    }
}

fn answer(
    backend: &mut dyn Adapter,
    mut request: Request<Case>,
    mut second_opinion: Option<&mut Kernels>,
    tracer: &mut Tracer,
) -> Reply {
    if request.dry_run {
        let taken = Outcome::Answered(vec![Answer { positions: Some(vec![]), ..Answer::default() }]);
        let outcome = |Item { case, .. }: &Item<Case>| {
            let why = declines(backend, case).or_else(|| backend.would_decline(case).then(String::new));
            why.map_or(taken.clone(), Outcome::Unsupported)
        };
        return Reply::Each(request.cases.iter().map(outcome).collect());
    }
    if request.fresh {
        backend.renew();
    }
    backend.limit(request.seconds, request.memory);
    let mut outcomes = Vec::new();
    let mut pack = Vec::new();
    // The coverage of a shared model is no one case's.
    let packs =
        backend.describe().pack > 0 && request.cases.len() > 1 && !(request.traced && coverage::is_instrumented());

    for item in request.cases {
        let job =
            prepare(backend, item, second_opinion.as_deref_mut()).map(|job| Job { file: request.file.take(), ..job });
        outcomes.push(match job {
            Err(failure) => Some(failure.into()),
            Ok(job) if packs => {
                pack.push(job);
                None
            }
            Ok(job) if request.traced => Some(tracer.run(backend, &job)),
            Ok(job) => Some(alone(backend, &job)),
        });
    }
    let mut answers = match if pack.is_empty() { Ok(vec![]) } else { backend.run(&pack) } {
        Ok(answers) => answers.into_iter().map(Outcome::Answered),
        Err(failure) => {
            // The supervisor evicts the case that an error names, and counts the declined ones too.
            let sent: Vec<usize> = (0..outcomes.len()).filter(|&nth| outcomes[nth].is_none()).collect();
            return Reply::Whole(match Outcome::from(failure) {
                Outcome::Refused(text) => Outcome::Refused(renumber(text, &sent)),
                Outcome::Unsupported(text) => Outcome::Unsupported(renumber(text, &sent)),
                other => other,
            });
        }
    };
    Reply::Each(outcomes.into_iter().filter_map(|outcome| outcome.or_else(|| answers.next())).collect())
}

fn alone(backend: &mut dyn Adapter, job: &Job) -> Outcome {
    backend.run(std::slice::from_ref(job)).map_or_else(Outcome::from, |mut all| Outcome::Answered(all.remove(0)))
}

fn answer_model(backend: &mut dyn Adapter, files: &protocol::WholeModel) -> Result<(), Failure> {
    let read = |path| anyhow::Ok(Graph::decode(&std::fs::read(path)?[..])?.initializer);
    let model = std::fs::read(&files.model).context("cannot read the model")?;
    let initializer = backend.run_model(&model, files.inputs.as_ref().map(read).transpose()?.as_deref())?;
    let outputs = Graph { initializer, ..Graph::default() }.encode_to_vec();
    Ok(std::fs::write(&files.outputs, outputs).context("cannot write the outputs")?)
}

/// Rewrites the names in an error about a model of the cases `sent` to number the cases as the request did.
fn renumber(mut text: String, sent: &[usize]) -> String {
    for (nth, &position) in sent.iter().enumerate().rev().filter(|&(nth, &position)| nth != position && sent.len() > 1)
    {
        let [from, to] = [nth, position].map(|number| convict_core::onnx::prefix(number, sent.len()));
        text = text.replace(&from, &to);
    }
    text
}

fn declines(backend: &mut dyn Adapter, case: &Case) -> Option<String> {
    let is_beyond_it = !case.is_onnx() && !backend.describe().takes_calls;
    is_beyond_it
        .then(|| "it has no backward pass, and nothing that ONNX lacks".into())
        .or_else(|| backend.declines(case))
}

fn prepare(backend: &mut dyn Adapter, item: Item<Case>, second_opinion: Option<&mut Kernels>) -> Result<Job, Failure> {
    let mut job = Job::new(item.case, item.probes);
    if let Some(why) = declines(backend, &job.case).or_else(|| job.excess()) {
        return Err(Failure::Unsupported(why));
    }
    job.second_opinion = second_opinion.filter(|_| job.probes.is_some()).and_then(|kernels| kernels.every_output(&job));
    Ok(job)
}
