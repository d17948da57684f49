//! Wheels come through pip, so that the user's index, proxy and certificates apply.

use crate::package::Contents;
use crate::spec::Spec;
use anyhow::{Context, Result, bail, ensure};
use std::io::IsTerminal;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// Only C libraries are taken from a wheel, so any Python's will do. Asking for the same one everywhere lets one
/// hash pin it. The later ones are for releases that have dropped the first.
const PYTHONS: [&str; 3] = ["3.11", "3.13", "3.15"];
/// The minor versions of glibc that a wheel's tag may name. pip takes no tag for any other, so each is listed.
const GLIBCS: RangeInclusive<u32> = 17..=50;

pub const X86_64: &str = "x86_64";
pub const AARCH64: &str = "aarch64";

/// `$PYTHON`, or `python3`.
pub fn python() -> std::ffi::OsString {
    std::env::var_os("PYTHON").unwrap_or("python3".into())
}

/// What the names of its extension modules say of [`python`], such as `cpython-311-x86_64-linux-gnu`.
pub fn interpreter_tag() -> Result<&'static str> {
    static TAG: LazyLock<Option<String>> = LazyLock::new(|| {
        let ask = "import _imp; print(_imp.extension_suffixes()[0].split('.')[1])";
        let ran = Command::new(python()).args(["-I", "-S", "-c", ask]).output().ok()?;
        ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).trim().into())
    });
    TAG.as_deref().with_context(no_python)
}

fn no_python() -> String {
    format!("no Python: `{}` is not there; install python3 with pip, or set PYTHON", python().display())
}

fn plain_pip(arguments: &[&str]) -> Result<Command> {
    let python = python();
    match Command::new(&python).args(["-m", "pip", "--version"]).output() {
        Err(_) => bail!(no_python()),
        Ok(output) => ensure!(output.status.success(), "no pip: `{} -m pip` fails; install pip", python.display()),
    }
    let mut command = crate::process::tied(Command::new(python));
    command
        .args(["-m", "pip", "--disable-pip-version-check"])
        .args(arguments)
        .arg("--only-binary=:all:")
        .stdin(Stdio::null());
    Ok(command)
}

fn pip(arguments: &[&str], python_version: &str, architecture: &str) -> Result<Command> {
    let mut command = plain_pip(arguments)?;
    command.args(["--python-version", python_version]);
    // pip prefers the first, and an older one loads on more machines.
    let tags = GLIBCS.map(|minor| format!("_2_{minor}")).chain(["2014".into()]);
    command.args(tags.map(|tag| format!("--platform=manylinux{tag}_{architecture}")));
    Ok(command)
}

/// Downloads one wheel, without its dependencies, into the new folder `folder`.
pub fn download(distribution: &str, version: &str, architecture: &str, folder: &Path) -> Result<PathBuf> {
    crate::tell!("Downloading {distribution} {version}");
    // `==` would also take a local version such as `+cpu`, and prefer it.
    let requirement = format!("{distribution}{}{version}", if version.split('.').count() < 3 { "==" } else { "===" });
    let mut errors = Vec::new();
    for python in PYTHONS {
        let mut command = pip(&["download", "--no-deps", &requirement], python, architecture)?;
        // pip draws its progress bar on standard output, which is for results.
        let progress = if std::io::stderr().is_terminal() { std::io::stderr().into() } else { Stdio::null() };
        let output = command.arg("--dest").arg(folder).stdout(progress).output()?;
        if output.status.success() {
            return super::find_in(folder, "").context("pip reported success but saved no wheel");
        }
        errors.push(String::from_utf8_lossy(&output.stderr).trim().to_owned());
        if !errors[0].contains("from versions: ") || errors[0].contains("from versions: none") {
            break;
        }
    }
    bail!("pip could not download {distribution} {version}:\n{}", errors[0])
}

/// Installs `packages` into `folder`: for the user's interpreter, or for the emulator's on another `architecture`.
pub fn install(packages: &[&str], architecture: Option<&str>, folder: &Path) -> Result<()> {
    let (names, arguments) = (packages.join(" "), ["install", "--quiet", "--no-compile"]);
    crate::tell!("Installing {names}");
    let mut command = architecture.map_or_else(|| plain_pip(&arguments), |other| pip(&arguments, PYTHONS[0], other))?;
    let output = command.args(packages).arg("--target").arg(folder).output()?;
    ensure!(
        output.status.success(),
        "pip could not install {names}:\n{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

/// The published versions of `spec`'s runtime, oldest first.
pub fn releases(spec: &Spec) -> Result<Vec<String>> {
    let contents = spec.contents().with_context(|| format!("{} has no published releases", spec.runtime.name))?;
    let architecture = if let Contents::Aarch64 { .. } = contents { AARCH64 } else { X86_64 };
    let distribution = contents.distribution();
    let (mut versions, mut error) = (Vec::new(), String::new());
    for python in PYTHONS {
        let output = pip(&["index", "versions", distribution], python, architecture)?.output()?;
        let text = String::from_utf8_lossy(&output.stdout);
        let listed = text.lines().find_map(|line| line.strip_prefix("Available versions: "));
        versions.extend(listed.iter().flat_map(|listed| listed.split(", ")).map(String::from));
        error = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    }
    ensure!(!versions.is_empty(), "pip lists no release of {distribution}:\n{error}");
    versions.sort_by_key(|version| version_key(version));
    versions.dedup();
    Ok(versions)
}

/// Sorts versions by their numbers.
pub fn version_key(version: &str) -> Vec<u64> {
    version.split('.').map(|part| part.parse().unwrap_or(0)).collect()
}
