use convict::backend::Backend;
use convict::judge::{Judgement, Subject};
use convict_backends::Limits;
use convict_core::Case;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

pub const CONVICT: &str = env!("CARGO_BIN_EXE_convict");
pub const DEFAULTS: [&str; 5] = ["ort", "ort:opt=off", "openvino", "torch", "cuda-host"];

pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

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

pub fn case(line: &str) -> Case {
    line.parse().unwrap()
}

pub fn limits() -> Limits {
    Limits { time: Duration::from_secs(60), ..Limits::new(CONVICT.into(), 6 << 30) }
}

pub fn backend(spec: &str) -> Backend {
    Backend::start(&spec.parse().unwrap(), &limits()).unwrap_or_else(|error| panic!("{spec}: {error:#}"))
}

pub fn judge(backend: &Backend, line: &str) -> Judgement {
    backend.lease().check(&Subject::new(case(line))).unwrap().judgement
}

/// An empty working folder.
pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// `words` is split at spaces, and `more` is not.
    pub fn command(&self, words: &str, more: &[&str]) -> Command {
        let mut command = Command::new(CONVICT);
        command.args(words.split_whitespace()).args(more).current_dir(&self.0).env_remove("CONVICT_KNOWN");
        command
    }

    pub fn convict(&self, words: &str) -> Ran {
        run(&mut self.command(words, &[]))
    }

    pub fn convict_with(&self, words: &str, more: &[&str]) -> Ran {
        run(&mut self.command(words, more))
    }

    pub fn store(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/findings.json"))).unwrap()
    }

    pub fn findings(&self, folder: &str) -> Vec<Value> {
        self.store(folder)["findings"].as_array().unwrap().clone()
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.out, self.err);
        self
    }

    /// Status 2, a message that holds `cause`, and no panic.
    #[track_caller]
    pub fn expect_error(self, cause: &str) {
        assert!(self.err.contains(cause) && !self.err.contains("panicked"), "`{cause}` is not in:\n{}", self.err);
        self.expect(2);
    }

    pub fn json(&self) -> Vec<Value> {
        self.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value[key].as_str().unwrap_or_else(|| panic!("no {key} in {value}"))
}

pub fn has_trigger(finding: &Value, word: &str) -> bool {
    finding["trigger"].as_array().unwrap().iter().any(|own| own == word)
}

pub fn script(name: &str) -> PathBuf {
    checkout("harness/tests/suite/python").join(name)
}

/// Python with these packages. Each list is one call of pip.
pub fn python(packages: &[&[&str]]) -> Command {
    let folder = |arguments: &&[&str]| run(Command::new(checkout("scripts/python-env")).args(*arguments)).expect(0).out;
    let folders: Vec<String> = packages.iter().map(folder).map(|line| line.trim().to_owned()).collect();
    let mut command = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    command.env("PYTHONPATH", folders.join(":")).env("ORT_DISABLE_TELEMETRY", "1");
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
