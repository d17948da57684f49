//! `NAME[@VERSION|@PATH][:KEY=VALUE]…`: how users name a backend.

mod runtime;

pub(crate) use runtime::{DEVICE, Purpose, Setting, THREADS, choice};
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
    options: BTreeMap<String, String>,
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

    fn keeping(&self, keep: impl Fn(Purpose) -> bool) -> Self {
        let mut spec = self.clone();
        spec.options.retain(|key, _| self.runtime.setting(key).is_some_and(|setting| keep(setting.purpose)));
        spec
    }

    pub fn on_gpu(&self) -> bool {
        self.option(DEVICE.key) == Some("cuda")
    }

    pub fn has_optimiser_off(&self) -> bool {
        self.keeping(|purpose| purpose == Purpose::Optimiser).options.values().any(|level| level == "off")
    }

    /// How many threads the runtime gets. `None` leaves that to it.
    pub fn threads(&self) -> Option<usize> {
        self.option(THREADS.key).map_or(Some(1), |count| count.parse().ok())
    }

    /// With as many threads as the runtime likes, if it has one and can be asked for more.
    pub fn with_all_threads(&self) -> Option<Self> {
        let mut spec = self.clone();
        (self.threads() == Some(1) && spec.set(THREADS.key, "all").is_ok()).then_some(spec)
    }

    pub fn with_optimiser_on(&self) -> Self {
        self.keeping(|purpose| purpose != Purpose::Optimiser)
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
        let Some(option) = self.runtime.setting(key.trim()) else {
            ensure!(!known.is_empty(), "{name} takes no options");
            bail!("{name} has no option `{key}`; it has {}", join(known.iter().map(|option| option.key), ", "));
        };
        let value = (option.read)(value.trim()).with_context(|| format!("in option {}", option.key))?;
        ensure!(!self.options.contains_key(option.key), "option {} is given twice", option.key);
        self.options.extend(value.map(|value| (option.key.into(), value)));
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
