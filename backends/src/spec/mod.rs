//! `NAME[@VERSION|@PATH][:KEY=VALUE]…`: how users name a backend.

mod runtime;

pub(crate) use runtime::{DEVICE, Optimiser, PathNames, Purpose, Setting, THREADS, choice, path, verbatim};
pub use runtime::{Export, Runtime, Test};

use crate::package::{Contents, Edition};
use anyhow::{Context, Result, bail, ensure};
use convict_core::{DType, Isa, join};
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Release {
    Pinned,
    /// A published version, or `latest`.
    Version(String),
    /// A library that the user built, or its folder. For a Python backend, the interpreter that has it.
    Path(PathBuf),
}

/// Where the code under test comes from. That decides what it is held to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The release that convict pins.
    Pinned,
    /// Another release or build of a runtime that convict pins.
    Build,
    /// A kernel, a module or a provider of the user's.
    User,
    /// convict's own kernels.
    Convict,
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

    /// `version` is the one that it gave when it loaded.
    pub fn origin(&self, version: &str) -> Origin {
        let is_pinned = match &self.release {
            Release::Pinned => true,
            Release::Version(_) => self.runtime.package.is_some_and(|package| package.pinned == version),
            Release::Path(_) => false,
        };
        (self.runtime.author)(self).unwrap_or(if is_pinned { Origin::Pinned } else { Origin::Build })
    }

    /// The pinned release with the same options, if this names another release or build.
    pub fn pinned(&self) -> Option<Self> {
        (self.origin("") == Origin::Build).then(|| self.with_release(Release::Pinned))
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

    pub fn on_cuda(&self) -> bool {
        self.runtime.is_on_cuda || self.option(DEVICE.key) == Some("cuda")
    }

    pub fn has_optimiser_off(&self) -> bool {
        self.keeping(|purpose| purpose == Purpose::Optimiser).options.values().any(|level| level == "off")
    }

    /// How many threads the runtime gets. `None` leaves that to it.
    pub fn threads(&self) -> Option<usize> {
        self.option(THREADS.key).map_or(Some(1), |count| count.parse().ok())
    }

    /// The number of threads that it names, with 0 for the runtime's own choice.
    pub fn named_threads(&self) -> Option<usize> {
        self.option(THREADS.key).map(|_| self.threads().unwrap_or(0))
    }

    /// How many threads the runtime gets for `case`, with 0 for its own choice.
    pub fn threads_for(&self, case: &convict_core::Case) -> usize {
        crate::adapter::threads(case, self.named_threads())
    }

    /// With as many threads as the runtime likes, if it has one and can be asked for more.
    pub fn with_all_threads(&self) -> Option<Self> {
        self.with(THREADS.key, "all").ok().filter(|_| self.threads() == Some(1))
    }

    /// With one more option.
    pub fn with(&self, key: &str, value: &str) -> Result<Self> {
        let mut spec = self.clone();
        spec.set(key, value).map(|()| spec)
    }

    /// The options whose keys start with `prefix`, without it.
    pub(crate) fn family(&self, prefix: &str) -> Vec<(String, String)> {
        self.options.iter().filter_map(|(key, value)| Some((key.strip_prefix(prefix)?.into(), value.clone()))).collect()
    }

    /// Without the options that have these `keys`.
    pub(crate) fn without(mut self, keys: &[&str]) -> Self {
        self.options.retain(|key, _| !keys.contains(&key.as_str()));
        self
    }

    /// Gives the option `from` another key.
    pub(crate) fn rename(&mut self, from: &str, to: &str) {
        let value = self.options.remove(from);
        self.options.extend(value.map(|value| (to.into(), value)));
    }

    /// The keys of the options that choose another target than this machine's CPU.
    pub(crate) fn targets(&self) -> impl Iterator<Item = String> + use<> {
        self.keeping(|purpose| purpose == Purpose::Target).options.into_keys()
    }

    /// The same release and settings, on this machine's CPU.
    pub fn on_this_cpu(&self) -> Self {
        self.keeping(|purpose| !matches!(purpose, Purpose::Target | Purpose::Detail(_)))
    }

    /// The variables that hold it to `isa`. Only this machine's CPU can be held.
    pub fn isa_environment(&self, isa: Isa) -> Vec<(&'static str, &'static str)> {
        let is_target = |key: &String| self.runtime.setting(key).is_some_and(|one| one.purpose == Purpose::Target);
        if self.options.keys().any(is_target) { vec![] } else { (self.runtime.isa_environment)(isa) }
    }

    /// The narrower type that it has been told to compute in.
    pub fn precision(&self) -> Option<DType> {
        let lowered = self.keeping(|purpose| purpose == Purpose::Precision).options.into_values().next()?;
        Some(if lowered == "bf16" { DType::BF16 } else { DType::F16 })
    }

    /// The other download that its options call for.
    pub(crate) fn edition(&self) -> Option<&'static Edition> {
        self.runtime.package?.editions.iter().find(|edition| self.option(edition.key()).is_some())
    }

    pub(crate) fn contents(&self) -> Option<&'static Contents> {
        self.edition().map(|edition| &edition.contents).or(self.runtime.package.map(|package| &package.contents))
    }

    /// convict's own source that puts it behind the `onnx.backend` interface.
    pub(crate) fn wrapper(&self) -> Option<&'static str> {
        match self.contents()? {
            Contents::Python { wrapper, .. } | Contents::Aarch64 { wrapper, .. } => Some(wrapper),
            Contents::Libraries(_) => None,
        }
    }

    pub fn with_optimiser_on(&self) -> Self {
        self.keeping(|purpose| purpose != Purpose::Optimiser)
    }

    /// The same at each level of its optimiser that does less, down to none.
    pub fn with_less_optimisation(&self) -> Vec<Self> {
        let Some((key, levels)) = self.runtime.optimiser.and_then(|own| own.levels) else { return vec![] };
        let first = levels.iter().position(|&level| Some(level) == self.option(key)).map_or(0, |own| own + 1);
        levels[first..].iter().filter_map(|level| self.with_optimiser_on().with(key, level).ok()).collect()
    }

    /// The passes of its optimiser that can be turned off.
    pub fn passes(&self) -> &'static [&'static str] {
        self.runtime.optimiser.filter(|_| !self.has_optimiser_off()).map_or(&[], |own| own.passes)
    }

    pub fn without_passes(&self, passes: &[&str]) -> Option<Self> {
        let (key, separator) = self.runtime.optimiser?.without;
        self.with(key, &passes.join(separator)).ok()
    }

    /// With only the options that say what is tested.
    pub(crate) fn without_tuning(&self) -> Self {
        self.keeping(|purpose| matches!(purpose, Purpose::Target | Purpose::Required(_)))
    }

    /// The spec without its version: the `backend` of every report.
    pub fn label(&self) -> String {
        if self.runtime.path == PathNames::Subject {
            self.to_string()
        } else {
            self.with_release(Release::Pinned).to_string()
        }
    }

    /// Whose bug a failure is: the runtime, its provider and its architecture, whatever the version and settings.
    pub fn accused(&self) -> String {
        // A user's kernel stays the same one in another checkout.
        let name = self.path().and_then(Path::file_name).map(|name| Release::Path(name.into()));
        self.without_tuning().with_release(name.unwrap_or(Release::Pinned)).label()
    }

    /// What follows the `@`, if that is a path.
    pub(crate) fn path(&self) -> Option<&Path> {
        if let Release::Path(path) = &self.release { Some(path) } else { None }
    }

    /// The name that pip knows it by.
    pub fn distribution(&self) -> Option<&'static str> {
        self.contents().map(Contents::distribution)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (name, known) = (self.runtime.name, self.runtime.options);
        let Some(option) = self.runtime.setting(key.trim()) else {
            ensure!(!known.is_empty(), "{name} takes no options");
            bail!("{name} has no option `{key}`; it has {}", join(known.iter().map(Setting::usage), ", "));
        };
        let key = option.spell(key.trim()).unwrap_or_default();
        let value = (option.read)(value.trim()).with_context(|| format!("in option {key}"))?;
        ensure!(!self.options.contains_key(&key), "option {key} is given twice");
        self.options.extend(value.map(|value| (key, value)));
        Ok(())
    }

    pub(crate) fn parse(text: &str, runtimes: &[&'static Runtime]) -> Result<Self> {
        let (name, rest) = text.trim().split_at(text.trim().find(['@', ':']).unwrap_or(text.trim().len()));
        let runtime = runtimes.iter().copied().find(|runtime| runtime.name.eq_ignore_ascii_case(name.trim()));
        let runtime =
            runtime.with_context(|| format!("the names are {}", join(runtimes.iter().map(|r| r.name), ", ")))?;
        let mut parts = split_options(rest, runtime).into_iter();
        let release = match parts.next().as_ref().and_then(|head| head.strip_prefix('@')) {
            None => Release::Pinned,
            Some(path) if runtime.path == PathNames::Subject && !path.is_empty() => Release::Path(path.into()),
            Some(path) if runtime.path == PathNames::Interpreter && path.contains('/') => {
                Release::Path(std::path::absolute(path)?)
            }
            Some("") => bail!("a version or a path must follow the @"),
            Some(_) if runtime.package.is_none() => bail!("{} has no versions", runtime.name),
            Some(version) if is_version(version) => Release::Version(version.into()),
            Some(path) => Release::Path(std::path::absolute(path)?),
        };
        let mut spec = Self { runtime, release, options: BTreeMap::new() };
        for option in parts {
            let (key, value) = option.split_once('=').with_context(|| format!("`{option}` is not KEY=VALUE"))?;
            spec.set(key, value)?;
        }
        (runtime.check)(&mut spec)?;
        spec.check_needs().map(|()| spec)
    }

    fn check_needs(&self) -> Result<()> {
        for option in self.runtime.options {
            let (key, given) = (option.usage(), self.options.keys().any(|key| option.spell(key).is_some()));
            match option.purpose {
                Purpose::Required(example) if !given => {
                    bail!("it needs a {key}, as in {}:{key}={example}", self.runtime.name)
                }
                Purpose::Detail(targets) if given && targets.iter().all(|target| self.option(target).is_none()) => {
                    bail!("option {key} needs the option {}", targets.join(" or "))
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Splits what follows a runtime's name into its release and its options. A path or a value may hold colons, so a part
/// starts an option only if it has one of the runtime's keys, or an equals sign and no slash to follow.
fn split_options(text: &str, runtime: &Runtime) -> Vec<String> {
    let (all, mut parts) = (text.split(':').collect::<Vec<_>>(), Vec::<String>::new());
    for (nth, part) in all.iter().enumerate() {
        let is_key = |key: &str| runtime.setting(key.trim()).is_some() || !all[nth..].concat().contains('/');
        let starts_option = part.split_once('=').is_some_and(|(key, _)| is_key(key));
        let is_first_option = parts.len() == 1 && !all[..=nth].concat().contains('/');
        match parts.last_mut().filter(|last| !(starts_option || last.is_empty() || is_first_option)) {
            Some(last) => *last += &format!(":{part}"),
            None => parts.push((*part).into()),
        }
    }
    parts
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
