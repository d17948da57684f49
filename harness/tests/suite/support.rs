pub use crate::common::*;

use convict::judge::Judgement;
use convict::run::{Backend, RunSettings};
use convict_backends::Limits;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub const DEFAULTS: [&str; 5] = ["ort", "ort:opt=off", "openvino", "torch", "cuda-host"];

/// A folder of the material beside the checkout, which the project does not depend on.
pub fn shared(name: &str) -> Option<String> {
    let path = checkout("../shared").join(name);
    if !path.is_dir() {
        say(&format!("../shared/{name} is not there; its cases are restated in regression.rs"));
    }
    path.is_dir().then(|| path.display().to_string())
}

/// Prints past the test harness's capture.
pub fn say(text: &str) {
    use std::io::Write;
    std::io::stderr().write_all(format!("SKIPPED: {text}\n").as_bytes()).unwrap();
}

pub fn limits() -> Limits {
    Limits { time: Duration::from_secs(60), ..Limits::new(CONVICT.into(), 6 << 30) }
}

pub fn backend(spec: &str) -> Backend {
    Backend::start(&spec.parse().unwrap(), &limits()).unwrap_or_else(|error| panic!("{spec}: {error:#}"))
}

pub fn judge(backend: &Backend, line: &str) -> Judgement {
    backend.executor().run_one(&case(line).into(), RunSettings::ALONE).unwrap().judgement
}

pub fn script(name: &str) -> PathBuf {
    checkout("harness/tests/suite/python").join(name)
}

/// Python with these packages. Each list is one call of pip.
pub fn python(packages: &[&[&str]]) -> Command {
    let folder = |arguments: &&[&str]| run(Command::new(checkout("scripts/python-env")).args(*arguments)).expect(0).out;
    let folders: Vec<String> = packages.iter().map(folder).map(|line| line.trim().to_owned()).collect();
    let mut command = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    // Compiling a package's source again for each script would take most of its time.
    command
        .env("PYTHONPATH", folders.join(":"))
        .env("ORT_DISABLE_TELEMETRY", "1")
        .env_remove("PYTHONDONTWRITEBYTECODE");
    command
}

/// Python with PyTorch, which the onnx2torch backend has installed already.
pub fn python_with_torch() -> Command {
    python_of("onnx2torch")
}

/// Python with the packages of a backend that is installed.
pub fn python_of(backend: &str) -> Command {
    let spec: convict_backends::Spec = backend.parse().unwrap();
    let mut command = python(&[]);
    command.env("PYTHONPATH", convict_backends::setup::root(&spec).unwrap());
    command
}

/// convict, with an interpreter that has ONNX Runtime.
pub fn with_packages(sandbox: &Sandbox, words: &str, more: &[&str]) -> Command {
    let (interpreter, mut command) =
        (python(&[ONNX, &["--no-deps", "onnxruntime==1.32.0"], &["packaging"]]), sandbox.command(words, more));
    command.envs(interpreter.get_envs().filter_map(|(key, value)| Some((key, value?)))).env("MARK", sandbox.path(""));
    command
}

pub const ONNX: &[&str] = &["numpy", "onnx==1.24.0"];

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The live processes whose environment has `MARK=<mark>`.
pub fn marked_processes(mark: &Path) -> usize {
    let wanted = format!("MARK={}", mark.display());
    let environments = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("environ")).ok());
    environments
        .filter(|environment| environment.split(|&byte| byte == 0).any(|entry| entry == wanted.as_bytes()))
        .count()
}

/// `command` with these packages too.
pub fn with(mut command: Command, packages: &[&str]) -> Command {
    let path_of = |command: &Command| {
        command.get_envs().find(|(key, _)| *key == "PYTHONPATH").unwrap().1.unwrap().display().to_string()
    };
    let path = format!("{}:{}", path_of(&command), path_of(&python(&[packages])));
    command.env("PYTHONPATH", path);
    command
}
