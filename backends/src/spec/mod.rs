//! `NAME[@VERSION|@PATH][:KEY=VALUE]…`: how users name a backend.

mod runtime;

pub(crate) use runtime::{DEVICE, Purpose, Setting, choice};
pub use runtime::{Export, Runtime};

use anyhow::{Context, Result, bail, ensure};
use convict_core::join;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Release {
    Pinned,
    /// A published version, or `latest`.
    Version(String),
    /// A library that the user built, or its folder. For a Python backend, the interpreter that has it.
    Path(PathBuf),
}

#[derive(Clone)]
pub struct Spec {
    pub runtime: &'static Runtime,
    pub release: Release,
    /// Options that differ from their defaults.
    options: BTreeMap<&'static str, String>,
}

impl Spec {
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub fn with_release(&self, release: Release) -> Self {
        Self { release, ..self.clone() }
    }

    /// The pinned release of `runtime`, with no option.
    pub(crate) fn plain(runtime: &'static Runtime) -> Self {
        Self { runtime, release: Release::Pinned, options: BTreeMap::new() }
    }

    fn has(&self, purpose: Purpose) -> bool {
        self.runtime.options.iter().any(|option| option.purpose == purpose && self.options.contains_key(option.key))
    }

    fn keeping(&self, keep: fn(Purpose) -> bool) -> Self {
        let mut spec = self.clone();
        spec.options
            .retain(|key, _| self.runtime.options.iter().any(|option| option.key == *key && keep(option.purpose)));
        spec
    }

    pub fn on_gpu(&self) -> bool {
        self.has(Purpose::Device)
    }

    pub fn has_optimiser_off(&self) -> bool {
        self.has(Purpose::OptimiserOff)
    }

    pub fn with_optimiser_on(&self) -> Self {
        self.keeping(|purpose| purpose != Purpose::OptimiserOff)
    }

    /// With only the options that say what is tested.
    pub(crate) fn without_tuning(&self) -> Self {
        self.keeping(|purpose| matches!(purpose, Purpose::Device | Purpose::Required(_)))
    }

    /// The spec without its version: the `backend` of every report.
    pub fn label(&self) -> String {
        self.with_release(Release::Pinned).to_string()
    }

    /// Whose bug a failure is: the runtime and its device, whatever the version and settings.
    pub fn accused(&self) -> String {
        self.without_tuning().label()
    }

    /// The name that pip knows it by.
    pub fn distribution(&self) -> Option<&'static str> {
        self.runtime.package.map(|package| package.distribution(self.on_gpu()))
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (name, known) = (self.runtime.name, self.runtime.options);
        let Some(option) = known.iter().find(|option| option.key.eq_ignore_ascii_case(key.trim())) else {
            ensure!(!known.is_empty(), "{name} takes no options");
            bail!("{name} has no option `{key}`; it has {}", join(known.iter().map(|option| option.key), ", "));
        };
        let value = (option.read)(value.trim()).with_context(|| format!("in option {}", option.key))?;
        ensure!(!self.options.contains_key(option.key), "option {} is given twice", option.key);
        self.options.extend(value.map(|value| (option.key, value)));
        Ok(())
    }

    pub(crate) fn parse(text: &str, runtimes: &[&'static Runtime]) -> Result<Self> {
        // A path may hold colons, so the options start after its last slash, at the first part with an equals sign.
        let parts: Vec<&str> = text.trim().split(':').collect();
        let last_slash = parts.iter().rposition(|part| part.contains('/')).filter(|_| parts[0].contains('@'));
        let is_option = |&nth: &usize| parts[nth].contains('=') || last_slash.is_none();
        let first_option = (last_slash.unwrap_or(0) + 1..parts.len()).find(is_option).unwrap_or(parts.len());
        let head = parts[..first_option].join(":");
        let (name, release) = head.split_once('@').map_or((&*head, None), |(name, release)| (name, Some(release)));
        let runtime = runtimes.iter().copied().find(|runtime| runtime.name.eq_ignore_ascii_case(name.trim()));
        let runtime =
            runtime.with_context(|| format!("the names are {}", join(runtimes.iter().map(|r| r.name), ", ")))?;
        let release = match release {
            None => Release::Pinned,
            Some(path) if runtime.interpreted && path.contains('/') => Release::Path(std::path::absolute(path)?),
            Some(_) if runtime.package.is_none() => bail!("{} has no versions", runtime.name),
            Some("") => bail!("a version or a path must follow the @"),
            Some(version) if is_version(version) => Release::Version(version.into()),
            Some(path) => Release::Path(std::path::absolute(path)?),
        };
        let mut spec = Self { runtime, release, options: BTreeMap::new() };
        for option in &parts[first_option..] {
            let (key, value) = option.split_once('=').with_context(|| format!("`{option}` is not KEY=VALUE"))?;
            spec.set(key, value)?;
        }
        for option in runtime.options.iter().filter(|option| spec.option(option.key).is_none()) {
            if let Purpose::Required(example) = option.purpose {
                bail!("it needs a {0}, as in {1}:{0}={example}", option.key, runtime.name);
            }
        }
        Ok(spec)
    }
}

fn is_version(text: &str) -> bool {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    text == "latest" || plain && text.starts_with(|c: char| c.is_ascii_digit())
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.runtime.name)?;
        match &self.release {
            Release::Pinned => {}
            Release::Version(version) => write!(f, "@{version}")?,
            Release::Path(path) => write!(f, "@{}", path.display())?,
        }
        self.options.iter().try_for_each(|(key, value)| write!(f, ":{key}={value}"))
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Spec {
    fn eq(&self, other: &Self) -> bool {
        (self.runtime.name, &self.release, &self.options) == (other.runtime.name, &other.release, &other.options)
    }
}
