//! What both test binaries use.

// Each binary uses its own part.
#![allow(dead_code)]

use convict_core::Case;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const CONVICT: &str = env!("CARGO_BIN_EXE_convict");

pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(checkout("harness/tests/fixtures").join(name)).unwrap()
}

pub fn case(line: &str) -> Case {
    line.parse().unwrap()
}

/// An empty working folder.
pub struct Sandbox(tempfile::TempDir);

pub struct Output {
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

    pub fn convict(&self, words: &str) -> Output {
        run(&mut self.command(words, &[]))
    }

    pub fn convict_with(&self, words: &str, more: &[&str]) -> Output {
        run(&mut self.command(words, more))
    }

    pub fn store(&self, folder: &str) -> Value {
        serde_json::from_str(&self.read(&format!("{folder}/findings.json"))).unwrap()
    }

    pub fn findings(&self, folder: &str) -> Vec<Value> {
        self.store(folder)["findings"].as_array().unwrap().clone()
    }
}

pub fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output { status: output.status.code().unwrap_or(-1), out: text(&output.stdout), err: text(&output.stderr) }
}

impl Output {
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

/// The share of the valid `networks` in which a change of one output by a tenth of their range is `wrong`.
pub fn changed_outputs_caught(networks: impl Iterator<Item = Case>) -> f64 {
    use convict::judge::{Subject, Tolerance, Verdict};
    let is_caught = |(network, nth): (Case, u64)| {
        let subject = Subject::new(network);
        let oracle = subject.oracle.as_ref().ok()?;
        let mut values = Vec::from_iter((0..oracle.outputs()).map(|at| oracle.at(at).value().unwrap_or(0.0)));
        let range = values.iter().fold(0.0, |most: f64, &y| most.max(y))
            - values.iter().fold(0.0, |least: f64, &y| least.min(y));
        let (at, change) = (convict_core::random::mix(2, nth) as usize % values.len(), range / 10.0);
        values[at] += if oracle.output_type.is_float() { change } else { change.ceil() };
        let answer = convict_core::Answer { shape: oracle.shape.clone(), values, ..Default::default() };
        Some(subject.judge(&convict_core::Outcome::Answered(vec![answer]), Tolerance::PLAIN).verdict == Verdict::Wrong)
    };
    let all: Vec<bool> = networks.zip(0..).filter_map(is_caught).collect();
    all.iter().filter(|&&is_caught| is_caught).count() as f64 / all.len() as f64
}
