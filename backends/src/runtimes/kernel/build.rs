//! Compiles a user's kernel into a shared library, which the cache keeps.

use super::{COVERAGE, FLAGS, HEADER, SANITIZE, lines};
use crate::coverage;
use crate::runtimes::{gpu, shim};
use crate::sanitizer::OWN_HEADERS;
use crate::setup::{self, fingerprint};
use crate::spec::Spec;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const SANITIZERS: [&str; 4] =
    ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fno-omit-frame-pointer"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    C,
    Cpp,
    Cuda,
    Library,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "c" => Self::C,
            "cpp" | "cc" | "cxx" => Self::Cpp,
            "cu" => Self::Cuda,
            "so" => Self::Library,
            _ => return path.file_name()?.to_str()?.contains(".so.").then_some(Self::Library),
        })
    }
}

/// The extensions that the instrumented copy of a library has, and the list of that one's lines.
pub const TRACED: &str = "traced";
pub const LINES: &str = "lines";

#[derive(Clone)]
pub struct Build<'a> {
    pub path: &'a Path,
    pub language: Language,
    /// The user's.
    pub flags: Vec<String>,
    pub sanitises: bool,
    on_cuda: bool,
    has_traced_copy: bool,
}

impl<'a> Build<'a> {
    pub fn of(spec: &'a Spec) -> Result<Self> {
        let path =
            spec.path().context("it needs a file, as in kernel@pool.cu; `convict new-kernel pool.cu` writes one")?;
        let language =
            Language::of(path).with_context(|| format!("{} is no .c, .cpp, .cu or .so file", path.display()))?;
        let flags = spec.option(FLAGS.key).and_then(shlex::split).unwrap_or_default();
        let (sanitises, on_cuda) = (spec.option(SANITIZE.key).is_some(), spec.on_cuda());
        let has_traced_copy = !on_cuda && spec.option(COVERAGE.key).is_none();
        Ok(Self { path, language, flags, sanitises, on_cuda, has_traced_copy })
    }

    pub fn uses_shim(&self) -> bool {
        self.language == Language::Cuda && !self.on_cuda
    }

    fn uses_nvcc(&self) -> bool {
        self.language == Language::Cuda && self.on_cuda
    }

    pub fn read(&self) -> Result<String> {
        let bytes = fs::read(self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
    }

    /// convict's flags, which the user's follow.
    pub fn own_flags(&self) -> Vec<String> {
        let mut flags = vec!["-O2", "-g"];
        flags.extend(self.uses_nvcc().then_some(["-arch=native", "-lineinfo"]).into_iter().flatten());
        flags.extend(shim::FLAGS.iter().filter(|_| self.uses_shim()));
        flags.extend(SANITIZERS.iter().filter(|_| self.sanitises));
        flags.extend((self.uses_shim() && !self.sanitises).then_some(shim::WRAPPING));
        flags.into_iter().map(String::from).collect()
    }

    fn compiler(&self) -> Command {
        let (variable, program) = match self.language {
            Language::C => ("CC", "cc"),
            _ if self.uses_nvcc() => ("NVCC", "nvcc"),
            _ => ("CXX", "c++"),
        };
        let mut command = Command::new(std::env::var_os(variable).unwrap_or(program.into()));
        command.args(self.own_flags()).args(self.uses_nvcc().then_some("-Xcompiler")).arg("-fPIC");
        command
    }

    /// The shared library, with its instrumented copy beside it. Without that one, a run only goes unguided.
    pub fn with_traced_copy(&self) -> Result<PathBuf> {
        if !self.has_traced_copy || self.language == Language::Library {
            return self.library();
        }
        let flags = self.flags.iter().cloned().chain(coverage::FLAGS.map(String::from)).collect();
        let (library, traced) = std::thread::scope(|scope| {
            let traced = scope.spawn(|| Self { flags, sanitises: false, ..self.clone() }.library());
            (self.library(), traced.join())
        });
        let library = library?;
        let keep = |traced: PathBuf| {
            let [copy, list] = [TRACED, LINES].map(|extension| library.with_added_extension(extension));
            setup::make(&copy, |file| Ok(fs::copy(&traced, file).map(drop)?))?;
            setup::make(&list, |file| Ok(fs::write(file, serde_json::to_vec(&lines::of(&traced)?)?)?))
        };
        if let Ok(Err(error)) = traced.map(|traced| traced.and_then(keep)) {
            eprintln!("warning: {} gives no coverage: {error:#}", self.path.display());
        }
        Ok(library)
    }

    /// The shared library, which is compiled unless the cache has it.
    pub fn library(&self) -> Result<PathBuf> {
        ensure!(self.path.is_file(), "{} does not exist", self.path.display());
        if self.on_cuda {
            gpu::present()?;
        }
        if self.language == Language::Library {
            return Ok(std::path::absolute(self.path)?);
        }
        let (linked, flags): (Vec<&String>, Vec<&String>) = self.flags.iter().partition(|flag| is_linked(flag));
        let mut source = self.include_flags()?;
        // No path is then taken for a flag.
        source.push(
            Path::new(if self.path.to_string_lossy().starts_with('-') { "." } else { "" }).join(self.path).into(),
        );
        let text = self.run(self.compiler().args(&flags).arg("-E").args(&source))?;
        let mut compiler = self.compiler();
        compiler.args(&flags).args(["-shared", "-Xlinker", "-Bsymbolic"]);
        let version = self.run(self.compiler().arg("--version"))?;
        let folder =
            setup::home()?.join("user-kernels").join(fingerprint(format!("{compiler:?} {linked:?} {version} {text}")));
        let library = folder.join(self.path.file_name().unwrap_or_default()).with_added_extension("so");
        // The text says nothing of what is linked in.
        if !library.is_file() || !linked.is_empty() {
            setup::make(&library, |file| {
                if self.uses_shim() {
                    source = vec![file.with_extension("ii").into()];
                    fs::write(&source[0], shim::translate(&text)?)?;
                }
                self.run(compiler.args(source).args(linked).args(["-lm", "-o"]).arg(file)).map(drop)
            })?;
        }
        Ok(library)
    }

    /// The flags that bring in convict's headers, which are written to the cache.
    fn include_flags(&self) -> Result<Vec<OsString>> {
        let mut headers = if self.uses_shim() { shim::headers() } else { vec![] };
        headers.push((HEADER.0.into(), HEADER.1.into()));
        let folder = setup::home()?.join(OWN_HEADERS).join(fingerprint(format!("{headers:?}")));
        for (name, text) in headers.iter().filter(|(name, _)| !folder.join(name).is_file()) {
            setup::make(&folder.join(name), |file| Ok(fs::write(file, text)?))?;
        }
        let mut flags = vec!["-isystem".into(), folder.into()];
        if self.uses_shim() {
            flags.extend(["-include", shim::HEADER_NAME, "-x", "c++"].map(OsString::from));
        }
        Ok(flags)
    }

    /// What the compiler prints. Its errors are shown as they are.
    fn run(&self, command: &mut Command) -> Result<String> {
        let program = command.get_program().display().to_string();
        let ran =
            command.output().with_context(|| format!("cannot start the compiler `{program}`; set CC, CXX or NVCC"))?;
        let hint = "\nIt was built for the CPU. If a name of CUDA's is missing above, the host shim lacks it.";
        let (errors, hint) = (String::from_utf8_lossy(&ran.stderr), if self.uses_shim() { hint } else { "" });
        ensure!(ran.status.success(), "{} does not compile:\n{}{hint}", self.path.display(), errors.trim_end());
        Ok(String::from_utf8_lossy(&ran.stdout).into())
    }
}

/// Whether `flag` adds a library, an object or another source.
fn is_linked(flag: &str) -> bool {
    let is_input = Language::of(flag.as_ref()).is_some() || flag.ends_with(".a") || flag.ends_with(".o");
    flag.starts_with("-l") && flag != "-lineinfo" || is_input && !flag.starts_with('-')
}
