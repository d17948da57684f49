//! The cache of runtimes, and how they get there.
//!
//! A runtime's folder appears by one rename, after everything in it is complete, and one lock covers the whole
//! cache. So an interrupted set-up leaves nothing half-made in use, and two at once take turns.

pub(crate) mod conda;
mod manifest;
mod pip;

use manifest::Scrutiny;
use pip::{AARCH64, X86_64};
pub(crate) use pip::{interpreter_tag, python};
pub use pip::{releases, version_key};

use crate::package::{Contents, Libraries, Wheel};
use crate::process::tied;
use crate::spec::{Release, Spec};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Unpacks `version` of `wheel` into `unpacked`. The pinned version is checked against its hash.
fn fetch(wheel: &Wheel, version: &str, architecture: &str, unpacked: &Path) -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "the published wheels are pinned for x86-64 only; use NAME@PATH");
    let file = pip::download(wheel.distribution, version, architecture, &unpacked.with_file_name(wheel.distribution))?;
    if version == wheel.version {
        wheel.verify(&file)?;
    }
    wheel.unpack(&file, unpacked).with_context(|| format!("cannot unpack {}", file.display()))?;
    Ok(fs::remove_file(file)?)
}

fn unpack_libraries(Libraries { wheels, library }: &Libraries, version: &str, unpacked: &Path) -> Result<()> {
    for (nth, wheel) in wheels.iter().enumerate() {
        fetch(wheel, if nth == 0 { version } else { wheel.version }, X86_64, unpacked)?;
    }
    let ((inside, name), distribution) = (library, wheels[0].distribution);
    ensure!(find_in(&unpacked.join(inside), name).is_some(), "the wheel of {distribution} {version} has no {name}");
    Ok(())
}

/// `$CONVICT_HOME`, or `convict` in the user's cache folder.
pub fn home() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let home = variable("CONVICT_HOME").or_else(|| Some(cache()?.join("convict")));
    Ok(std::path::absolute(home.context("neither CONVICT_HOME nor HOME is set")?)?)
}

fn folder(spec: &Spec, version: &str) -> Result<PathBuf> {
    let edition = spec.edition().map_or(String::new(), |edition| format!("-{}", edition.name));
    // Packages that pip has installed for one interpreter do not load in another.
    let interpreter = if let Some(Contents::Python { .. }) = spec.contents() { interpreter_tag()? } else { "" };
    Ok(home()?.join("runtimes").join(interpreter).join(format!("{}{edition}-{version}", spec.runtime.name)))
}

/// The folder that `spec`'s wheels were unpacked into. For `@PATH` that is the pinned release's.
pub fn root(spec: &Spec) -> Result<PathBuf> {
    let package = spec.runtime.package.context("it has no package")?;
    folder(spec, if let Release::Version(version) = &spec.release { version } else { package.pinned })
}

/// Whether `convict setup` has installed `spec`. One that has no package needs nothing.
pub fn is_installed(spec: &Spec) -> bool {
    spec.runtime.package.is_none() || root(spec).is_ok_and(|root| root.is_dir())
}

pub(crate) fn not_installed(spec: &Spec) -> anyhow::Error {
    let mut plain = spec.without_tuning();
    if plain.release == Release::Version(spec.runtime.package.map_or("", |package| package.pinned).into()) {
        plain.release = Release::Pinned;
    }
    anyhow::anyhow!("not installed; run `convict setup {plain}`")
}

/// The main library of `spec`.
pub(crate) fn library(spec: &Spec) -> Result<PathBuf> {
    let Some(Contents::Libraries(Libraries { library: (inside, name), .. })) = spec.contents() else {
        bail!("it has no library")
    };
    let folders = match &spec.release {
        Release::Path(path) if path.is_file() => return Ok(path.clone()),
        Release::Path(path) if path.is_dir() => vec![path.clone(), path.join("lib"), path.join(inside)],
        Release::Path(path) => bail!("{} does not exist", path.display()),
        _ if root(spec)?.is_dir() => vec![root(spec)?.join(inside)],
        _ => return Err(not_installed(spec)),
    };
    let found = folders.iter().find_map(|folder| find_in(folder, name));
    found.with_context(|| format!("there is no {name} in {}", folders[0].display()))
}

/// The file in `folder` whose name starts with `prefix`.
pub(crate) fn find_in(folder: &Path, prefix: &str) -> Option<PathBuf> {
    let entries = fs::read_dir(folder).ok()?.flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path()).min()
}

/// Installs what `spec` lacks, with progress on standard error.
pub fn install(spec: &Spec) -> Result<()> {
    let _lock = lock_cache()?;
    unpack(spec)?;
    (spec.runtime.finish_setup)(spec)
}

/// Installs `spec` again, unless every byte of it is as it was installed. True if it did.
pub fn repair(spec: &Spec) -> Result<bool> {
    let _lock = lock_cache()?;
    let is_cached = spec.runtime.package.is_some() && spec.path().is_none();
    let is_damaged = is_cached && !manifest::is_whole(&root(spec)?, Scrutiny::Contents);
    if is_damaged {
        unpack_unless(spec, Scrutiny::Contents)?;
        (spec.runtime.finish_setup)(spec)?;
    }
    Ok(is_damaged)
}

fn lock_cache() -> Result<File> {
    let home = home()?;
    for folder in ["runtimes", "tools"] {
        fs::create_dir_all(home.join(folder)).with_context(|| format!("cannot create {}", home.display()))?;
    }
    let lock = File::create(home.join("setup.lock")).with_context(|| format!("cannot write in {}", home.display()))?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        crate::tell!("Waiting for another `convict setup` to finish");
    }
    lock.lock().context("cannot lock the cache").map(|()| lock)
}

/// Downloads and unpacks `spec`'s wheels, unless they are there. The caller holds the lock.
pub(crate) fn unpack(spec: &Spec) -> Result<()> {
    unpack_unless(spec, Scrutiny::Sizes)
}

/// As [`unpack`], unless they are whole under this `scrutiny`.
fn unpack_unless(spec: &Spec, scrutiny: Scrutiny) -> Result<()> {
    let Some((package, contents)) = spec.runtime.package.zip(spec.contents()) else { return Ok(()) };
    let version = match &spec.release {
        Release::Path(_) => return Ok(()),
        Release::Pinned => package.pinned.to_owned(),
        Release::Version(version) if version == "latest" => {
            let newest = releases(spec)?.pop().context("pip lists no release")?;
            unpack_unless(&spec.with_release(Release::Version(newest.clone())), scrutiny)?;
            return link(&folder(spec, &newest)?, &folder(spec, "latest")?);
        }
        Release::Version(version) => version.clone(),
    };
    fill(&folder(spec, &version)?, scrutiny, |unpacked| match contents {
        Contents::Libraries(libraries) => unpack_libraries(libraries, &version, unpacked),
        Contents::Python { distribution, with, .. } => {
            pip::install(&[&[&*format!("{distribution}=={version}")], *with].concat(), None, unpacked)
        }
        Contents::Aarch64 { wheel, with, .. } => {
            fetch(wheel, &version, AARCH64, unpacked)?;
            pip::install(with, Some(AARCH64), unpacked)
        }
    })
}

/// Where a wheel that serves every release of a runtime is unpacked.
pub(crate) fn wheel_folder(wheel: &Wheel) -> Result<PathBuf> {
    Ok(home()?.join("tools").join(format!("{}-{}", wheel.distribution, wheel.version)))
}

/// Downloads and unpacks such a wheel, unless it is there. The caller holds the lock.
pub(crate) fn unpack_wheel(wheel: &Wheel) -> Result<()> {
    fill(&wheel_folder(wheel)?, Scrutiny::Sizes, |unpacked| fetch(wheel, wheel.version, X86_64, unpacked))
}

/// Unless `target` is whole, has `work` fill a new folder, and moves that into its place.
fn fill(target: &Path, scrutiny: Scrutiny, work: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if manifest::is_whole(target, scrutiny) {
        return Ok(());
    }
    if target.exists() {
        crate::tell!("{} may be damaged, so it is installed again", target.display());
    }
    let staging = home()?.join("staging");
    let _ = fs::remove_dir_all(&staging);
    fs::create_dir_all(&staging)?;
    let attempt = tempfile::tempdir_in(&staging)?;
    let unpacked = attempt.path().join("unpacked");
    fs::create_dir(&unpacked)?;
    work(&unpacked)?;
    manifest::write(&unpacked)?;
    if target.exists() {
        fs::rename(target, attempt.path().join("damaged"))?;
    }
    fs::create_dir_all(target.with_file_name(""))?;
    fs::rename(unpacked, target).with_context(|| format!("cannot create {}", target.display()))
}

/// Points `link` at its sibling `target`, replacing it in one step.
pub(crate) fn link(target: &Path, link: &Path) -> Result<()> {
    let temporary = link.with_added_extension("new");
    let _ = fs::remove_file(&temporary);
    std::os::unix::fs::symlink(target.file_name().context("a link needs a target")?, &temporary)?;
    Ok(fs::rename(temporary, link)?)
}

/// The C++ compiler: `$CXX`, or `c++`.
pub(crate) fn cxx() -> Result<Command> {
    let program = std::env::var_os("CXX").unwrap_or("c++".into());
    let found = Command::new(&program).arg("--version").output().is_ok();
    ensure!(found, "no C++ compiler: `{}` is not there; install g++, or set CXX", program.display());
    Ok(tied(Command::new(program)))
}

/// Where a library that convict compiles is, or will be. A release archive brings it along, beside the binary.
pub(crate) fn built(folder: &str, name: &str) -> Result<PathBuf> {
    let shipped =
        std::env::current_exe().ok().and_then(|binary| Some(binary.parent()?.parent()?.join("lib/convict").join(name)));
    shipped.filter(|path| path.is_file()).map_or_else(|| Ok(home()?.join(folder).join(name)), Ok)
}

/// A short name for the text that something was built from.
pub(crate) fn fingerprint(text: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    format!("{:x}", sha2::Sha256::digest(text))[..16].to_owned()
}

/// Has `write` make a file, which then appears at `target` in one step.
pub(crate) fn make(target: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let folder = target.parent().context("it has no folder")?;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let work = tempfile::tempdir_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let file = work.path().join(target.file_name().unwrap_or_default());
    write(&file)?;
    Ok(fs::rename(file, target)?)
}

/// The library that the C++ compiler makes of `source`, from the cache's folder `name` if it is there.
pub(crate) fn compiled(name: &str, source: &str, flags: &[&str]) -> Result<PathBuf> {
    let library = built(name, &format!("{}.so", fingerprint(flags.concat() + source)))?;
    if !library.is_file() {
        compile(&library, source, flags).with_context(|| format!("the {name} library does not compile"))?;
    }
    Ok(library)
}

/// Compiles the C++ `source` into `library`.
pub(crate) fn compile(library: &Path, source: &str, flags: &[impl AsRef<OsStr>]) -> Result<()> {
    let mut compiler = cxx()?;
    make(library, |file| {
        fs::write(file.with_file_name("source.cpp"), source)?;
        let folder = file.parent().unwrap_or(file);
        let output = compiler.args(flags).args(["source.cpp", "-o"]).arg(file).current_dir(folder).output()?;
        ensure!(output.status.success(), "\n{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    })
}
