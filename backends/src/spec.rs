//! `NAME[@VERSION|@PATH][:KEY=VALUE]…`: how users name a backend.

use crate::registry::{Project, RUNTIMES, Runtime};
use anyhow::{Context, Error, Result, bail, ensure};
use convict_core::{abridge, join};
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

    pub fn without(&self, key: &str) -> Self {
        let mut spec = self.clone();
        spec.options.remove(key);
        spec
    }

    pub fn on_gpu(&self) -> bool {
        self.option("device").is_some()
    }

    /// The spec without its version: the `backend` of every report.
    pub fn label(&self) -> String {
        self.with_release(Release::Pinned).to_string()
    }

    /// Whose bug a failure is: the runtime and its device, whatever the version and settings.
    pub fn accused(&self) -> String {
        let mut spec = self.with_release(Release::Pinned);
        spec.options.retain(|key, _| matches!(*key, "device" | "module"));
        spec.to_string()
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

    fn parse(text: &str) -> Result<Self> {
        // A path may hold colons, so the options start at the first part that has an equals sign.
        let parts: Vec<&str> = text.trim().split(':').collect();
        let is_option = |part: &&str| part.contains('=') || !parts[0].contains('/');
        let first_option = parts[1..].iter().position(is_option).map_or(parts.len(), |at| at + 1);
        let head = parts[..first_option].join(":");
        let (name, release) = head.split_once('@').map_or((&*head, None), |(name, release)| (name, Some(release)));
        let runtime = RUNTIMES.iter().copied().find(|runtime| runtime.name.eq_ignore_ascii_case(name.trim()));
        let runtime =
            runtime.with_context(|| format!("the names are {}", join(RUNTIMES.iter().map(|r| r.name), ", ")))?;
        let release = match release {
            None => Release::Pinned,
            Some(path) if runtime.project == Project::Python(None) && path.contains('/') => {
                Release::Path(std::path::absolute(path)?)
            }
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
        ensure!(
            runtime.project != Project::Python(None) || spec.option("module").is_some(),
            "it needs a module, as in python:module=pkg.backend"
        );
        Ok(spec)
    }
}

fn is_version(text: &str) -> bool {
    let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    text == "latest" || plain && text.starts_with(|c: char| c.is_ascii_digit())
}

impl std::str::FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).with_context(|| format!("`{}` is not a backend", abridge(text, 200)))
    }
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
