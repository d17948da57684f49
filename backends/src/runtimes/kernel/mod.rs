//! `kernel@FILE`: a user's own kernel, behind examples/kernel/convict.h.

mod adapter;
mod build;
mod export;
mod layout;
mod library;
mod lines;
mod problem;
mod saved;
mod task;

use super::{fence, functions};
use crate::cost;
use crate::spec::{DEVICE, Export, PathNames, Purpose, Release, Runtime, Setting, Spec, choice, verbatim};
use anyhow::{Context, Result, bail, ensure};
use build::{Build, Language};
use std::fs;
use std::path::{Path, PathBuf};

const HEADER: (&str, &str) = ("convict.h", include_str!("../../../../examples/kernel/convict.h"));

const FLAGS: Setting = Setting {
    key: "flags",
    purpose: Purpose::Tuning,
    read: |value| shlex::split(value).context("it has an open quote").and_then(|_| verbatim(value)),
};
const SANITIZE: Setting =
    Setting { key: "sanitize", purpose: Purpose::Tuning, read: |value| choice(value, &["off", "on"]) };

const COVERAGE: Setting =
    Setting { key: "coverage", purpose: Purpose::Tuning, read: |value| choice(value, &["on", "off"]) };

pub static RUNTIME: Runtime = Runtime {
    name: "kernel",
    path: PathNames::Subject,
    export: Export {
        script: include_str!("repro.py.j2"),
        report: include_str!("report.md.j2"),
        templates: &[("repro.c", include_str!("repro.c.j2"))],
        test: crate::spec::Test::Script,
        copies: export::copies,
        context: export::context,
        ..Export::PLAIN
    },
    options: &[FLAGS, SANITIZE, COVERAGE, fence::FENCE, DEVICE, functions::ONLY],
    check,
    // It is built once, so that every worker has the same code although the file is edited meanwhile.
    attempts: |spec| {
        Ok(vec![spec.with_release(Release::Path(Build::of(spec)?.with_copies()?)).without(&[FLAGS.key, SANITIZE.key])])
    },
    footprint: |_, case, plan| cost::output_bytes(case, plan),
    open: adapter::open,
    loads_onnx: false,
    takes: |case| problem::Problem::of(case).is_ok(),
    ..Runtime::PLAIN
};

fn check(spec: &mut Spec) -> Result<()> {
    if spec.path().is_some_and(functions::is_python) {
        let of_others =
            [FLAGS.key, SANITIZE.key, COVERAGE.key, fence::FENCE.key].map(|key| spec.option(key).map(|_| key));
        ensure!(
            of_others == [None; 4],
            "a Python file takes no {}",
            convict_core::join(of_others.iter().flatten(), " or ")
        );
        spec.runtime = &functions::RUNTIME;
        return Ok(());
    }
    ensure!(spec.option(functions::ONLY.key).is_none(), "option only is for a Python file");
    let is_built = Build::of(spec)?.language == Language::Library;
    let [has_flags, sanitises] = [FLAGS.key, SANITIZE.key].map(|key| spec.option(key).is_some());
    ensure!(
        !is_built || !(has_flags || sanitises),
        "a shared library is built already, so it takes no flags or sanitize"
    );
    ensure!(!(sanitises && spec.on_cuda()), "sanitize is for the CPU; on a GPU, run convict under compute-sanitizer");
    Ok(())
}

/// Writes a correct kernel to `path`, and beside it the header that C and CUDA need. Returns the paths.
pub fn write_starter(path: &Path) -> Result<Vec<PathBuf>> {
    let header = (path.with_file_name(HEADER.0), HEADER.1);
    let files = match Language::of(path) {
        Some(Language::C | Language::Cpp) => {
            vec![(path.into(), include_str!("../../../../examples/kernel/pool.c")), header]
        }
        Some(Language::Cuda) => vec![(path.into(), include_str!("../../../../examples/kernel/pool.cu")), header],
        _ if functions::is_python(path) => vec![(path.into(), functions::STARTER)],
        _ => bail!("{} does not end in .c, .cpp, .cu or .py", path.display()),
    };
    ensure!(!path.exists(), "{} exists already", path.display());
    for (file, text) in &files {
        ensure!(
            fs::read(file).ok().is_none_or(|own| own == text.as_bytes()),
            "another {} exists already",
            file.display()
        );
    }
    let write = |(file, text): (PathBuf, &str)| {
        let written = fs::create_dir_all(file.with_file_name("")).and_then(|()| fs::write(&file, text));
        written.with_context(|| format!("cannot write {}", file.display())).map(|()| file)
    };
    files.into_iter().map(write).collect()
}
