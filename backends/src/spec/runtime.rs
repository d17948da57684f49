//! What each runtime says about itself.

use super::{Origin, Spec};
use crate::adapter::Adapter;
use crate::package::Package;
use anyhow::{Result, bail};
use convict_core::{Case, Isa, oracle::Plan};

pub struct Runtime {
    pub name: &'static str,
    pub export: Export,
    pub(crate) options: &'static [Setting],
    /// Its published wheels.
    pub package: Option<&'static Package>,
    pub(crate) path: PathNames,
    /// It runs on an NVIDIA GPU whatever its options are.
    pub is_on_cuda: bool,
    /// It reads ONNX models. Any other is handed a node's attributes and tensors.
    pub loads_onnx: bool,
    /// Whether it has a call for a case. Only one whose worker says that it `takes_calls` is asked.
    pub takes: fn(&Case) -> bool,
    /// Its backward passes run behind guard pages, with no option.
    pub(crate) fences_backward: bool,
    /// Whose code `spec` runs, if that is no release's.
    pub(crate) author: fn(&Spec) -> Option<Origin>,
    /// What `convict setup` does once the wheels are unpacked.
    pub(crate) finish_setup: fn(&Spec) -> Result<()>,
    /// The variables that hold it to an instruction set. A worker serves one such environment.
    pub(crate) isa_environment: fn(Isa) -> Vec<(&'static str, &'static str)>,
    /// The bytes that it is expected to touch for a large case, besides the case's own inputs.
    pub(crate) footprint: fn(&Spec, &Case, &Plan) -> u64,
    /// The limit in its own documentation that a valid case passes. Refusing such a case is `unsupported`.
    pub documented_limit: fn(&Case, &Plan) -> Option<&'static str>,
    pub(crate) optimiser: Option<&'static Optimiser>,
    /// Checks options against each other, and puts them in their usual form.
    pub(crate) check: fn(&mut Spec) -> Result<()>,
    /// The specs to start a worker with, of which the first that loads is kept.
    pub(crate) attempts: fn(&Spec) -> Result<Vec<Spec>>,
    /// The specs that `convict backends` lists, besides the defaults.
    pub(crate) listed: &'static [&'static str],
    /// Loads it. Called in a worker only.
    pub(crate) open: fn(&Spec) -> Result<Box<dyn Adapter>>,
}

impl Runtime {
    /// A runtime that needs nothing special, but for its name and a way to load it.
    pub(crate) const PLAIN: Self = Self {
        name: "",
        export: Export::PLAIN,
        options: &[],
        package: None,
        path: PathNames::Build,
        is_on_cuda: false,
        loads_onnx: true,
        takes: Case::is_onnx,
        fences_backward: false,
        author: |spec| spec.runtime.package.is_none().then_some(Origin::User),
        finish_setup: |_| Ok(()),
        isa_environment: |_| vec![],
        footprint: |_, _, _| 0,
        documented_limit: |_, _| None,
        optimiser: None,
        check: |_| Ok(()),
        attempts: |spec| Ok(vec![spec.clone()]),
        listed: &[],
        open: |spec| bail!("{spec} cannot be loaded"),
    };

    pub(crate) fn setting(&self, key: &str) -> Option<&'static Setting> {
        self.options.iter().find(|setting| setting.spell(key).is_some())
    }
}

/// How a runtime's graph optimiser is turned down.
pub(crate) struct Optimiser {
    /// Its option, and the values that do less than the default, from the most to the least.
    pub levels: Option<(&'static str, &'static [&'static str])>,
    /// The passes that can touch a case.
    pub passes: &'static [&'static str],
    /// The option that turns passes off, and what stands between their names.
    pub without: (&'static str, &'static str),
}

/// The name and the text of each.
pub type Files = Vec<(String, String)>;

/// What `@PATH` is.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PathNames {
    /// Another build of the runtime's library.
    Build,
    /// The Python that has it.
    Interpreter,
    /// The code under test itself, so the path is part of the backend's name.
    Subject,
}

/// How a finding is written up for a runtime's maintainers. Both templates may extend those in harness/templates.
#[derive(Clone, Copy)]
pub struct Export {
    /// The template of `repro.py`.
    pub script: &'static str,
    /// The template of `report.md`.
    pub report: &'static str,
    /// The name and the template of each other file. It sees what `repro.py` sees.
    pub templates: &'static [(&'static str, &'static str)],
    pub test: Test,
    /// The files that those need.
    pub copies: fn(&Spec) -> Result<Files>,
    /// What the templates see as `own`.
    pub context: fn(&Spec, &Case) -> Result<serde_json::Value>,
    /// A file that a run of the case writes: its name, and the option that says where.
    pub attachment: fn(&Spec) -> Option<(&'static str, &'static str)>,
}

/// The form of a regression test, which is that of the runtime's own project.
#[derive(Clone, Copy)]
pub enum Test {
    /// `script` in the shared frame, for pytest or for a class that it names.
    Python,
    /// The name and the template of each file. They need every element as a number.
    Files(&'static [(&'static str, &'static str)]),
    /// `script` does not use the shared frame, and is the test.
    Script,
}

impl Export {
    /// The shared templates as they are.
    pub(crate) const PLAIN: Self = Self {
        script: "{% extends 'base/repro.py' %}",
        report: "{% extends 'base/report.md' %}",
        context: |_, _| Ok(serde_json::json!({})),
        attachment: |_| None,
        templates: &[],
        test: Test::Python,
        copies: |_| Ok(vec![]),
    };
}

/// What an option means to the rest of convict.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// It chooses the device, the provider or the architecture, and so whose bug a failure is.
    Target,
    /// It tunes the target that one of these options chooses.
    Detail(&'static [&'static str]),
    /// It chooses the code under test, and must be given. This is an example of it.
    Required(&'static str),
    /// It says how much the graph optimiser does. `off` is nothing.
    Optimiser,
    /// It is `f16` or `bf16`, which the runtime may then compute in.
    Precision,
    Tuning,
}

/// A `KEY=VALUE` option.
pub(crate) struct Setting {
    /// One that ends in a dot is the start of any number of keys, which pass through to the runtime.
    pub key: &'static str,
    pub purpose: Purpose,
    /// The value in its usual spelling, or `None` for the default.
    pub read: fn(&str) -> Result<Option<String>>,
}

impl Setting {
    /// `key` in its usual spelling, if it names this option.
    pub(super) fn spell(&self, key: &str) -> Option<String> {
        let (start, rest) = key.split_at_checked(self.key.len())?;
        let is_plain = rest.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let fits = start.eq_ignore_ascii_case(self.key) && self.key.ends_with('.') != rest.is_empty() && is_plain;
        fits.then(|| format!("{}{rest}", self.key))
    }

    /// As a message lists it.
    pub(super) fn usage(&self) -> String {
        format!("{}{}", self.key, if self.key.ends_with('.') { "KEY" } else { "" })
    }
}

/// Reads any text as it is.
pub(crate) fn verbatim(value: &str) -> Result<Option<String>> {
    anyhow::ensure!(!value.contains(char::is_control), "it has a control character");
    Ok(Some(value.into()))
}

pub(crate) fn path(value: &str) -> Result<Option<String>> {
    verbatim(&std::path::absolute(value)?.to_string_lossy())
}

/// Reads one of `choices`, of which the first is the default.
pub(crate) fn choice(value: &str, choices: &[&str]) -> Result<Option<String>> {
    match choices.iter().position(|choice| choice.eq_ignore_ascii_case(value)) {
        Some(0) => Ok(None),
        Some(nth) => Ok(Some(choices[nth].into())),
        None => bail!("`{value}` is not one of {}", choices.join(", ")),
    }
}

pub(crate) const DEVICE: Setting =
    Setting { key: "device", purpose: Purpose::Target, read: |value| choice(value, &["cpu", "cuda"]) };

/// One by default, so that a run can have a worker on each core.
pub(crate) const THREADS: Setting = Setting {
    key: "threads",
    purpose: Purpose::Tuning,
    read: |value| match value.parse::<u16>() {
        Ok(1) => Ok(None),
        Ok(count @ 2..=1024) => Ok(Some(count.to_string())),
        _ if value.eq_ignore_ascii_case("all") => Ok(Some("all".into())),
        _ => bail!("`{value}` is neither a number from 1 to 1024 nor `all`"),
    },
};
