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

/// The extensions of a library's copy for coverage, of the list of that one's lines, and of its copy with checks.
pub const TRACED: &str = "traced";
pub const LINES: &str = "lines";
pub const CHECKED: &str = "checked";
/// Real source has much that a wrapper never calls, and that needs the rest of its project.
const PRUNING: [&str; 4] = ["-ffunction-sections", "-fdata-sections", "-fvisibility=hidden", "-Wl,--gc-sections"];
/// With version 5, binutils gives some lines of a header to the file that includes it.
const DEBUG_FORMAT: &str = "-gdwarf-4";

#[derive(Clone)]
pub struct Build<'a> {
    pub path: &'a Path,
    pub language: Language,
    /// The user's.
    pub flags: Vec<String>,
    pub sanitises: bool,
    on_cuda: bool,
    has_traced_copy: bool,
    is_checked: bool,
}

impl<'a> Build<'a> {
    pub fn of(spec: &'a Spec) -> Result<Self> {
        let path =
            spec.path().context("it needs a file, as in kernel@pool.cu; `convict new-kernel pool.cu` writes one")?;
        let language =
            Language::of(path).with_context(|| format!("{} is no .c, .cpp, .cu, .py or .so file", path.display()))?;
        let flags = spec.option(FLAGS.key).and_then(shlex::split).unwrap_or_default();
        let (sanitises, on_cuda) = (spec.option(SANITIZE.key).is_some(), spec.on_cuda());
        let has_traced_copy = !on_cuda && spec.option(COVERAGE.key).is_none();
        Ok(Self { path, language, flags, sanitises, on_cuda, has_traced_copy, is_checked: false })
    }

    pub fn uses_shim(&self) -> bool {
        self.language == Language::Cuda && !self.on_cuda
    }

    fn uses_nvcc(&self) -> bool {
        self.language == Language::Cuda && self.on_cuda
    }

    /// convict's flags, which the user's follow.
    pub fn own_flags(&self) -> Vec<String> {
        let mut flags = vec!["-O2", "-g"];
        flags.extend(self.uses_nvcc().then_some(["-arch=native", "-lineinfo"]).into_iter().flatten());
        flags.extend((!self.uses_nvcc()).then_some(DEBUG_FORMAT));
        flags.extend(shim::FLAGS.iter().chain(&PRUNING).filter(|_| self.uses_shim()));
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

    /// The shared library, with its copies beside it. Without the one for coverage, a run only goes unguided.
    pub fn with_copies(&self) -> Result<PathBuf> {
        if self.language == Language::Library {
            return self.library();
        }
        let flags = self.flags.iter().cloned().chain(coverage::FLAGS.map(String::from)).collect();
        let traced = self.has_traced_copy.then(|| Self { flags, sanitises: false, ..self.clone() });
        let checked = self.uses_shim().then(|| Self { is_checked: true, sanitises: false, ..self.clone() });
        let build = |own: &Option<Self>| own.as_ref().map(Self::library).transpose();
        let (library, [traced, checked]) = std::thread::scope(|scope| {
            let copies = [&traced, &checked].map(|own| scope.spawn(move || build(own)));
            (self.library(), copies.map(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        });
        let library = library?;
        let beside = |extension: &str, copy: &Path| {
            setup::make(&library.with_added_extension(extension), |file| Ok(fs::copy(copy, file).map(drop)?))
        };
        checked?.iter().try_for_each(|copy| beside(CHECKED, copy))?;
        let keep = |traced: PathBuf| {
            let list = serde_json::to_vec(&lines::of(&traced)?)?;
            setup::make(&library.with_added_extension(LINES), |file| Ok(fs::write(file, list)?))?;
            beside(TRACED, &traced)
        };
        if let Err(error) = traced.and_then(|traced| traced.into_iter().try_for_each(keep)) {
            crate::tell!("warning: {} gives no coverage: {error:#}", self.path.display());
        }
        Ok(library)
    }

    /// The files that the compiler gets through the shim, or else the kernel alone.
    pub fn sources(&self) -> Vec<&Path> {
        let others = self.flags.iter().filter(|flag| self.is_source(flag)).map(Path::new);
        [self.path].into_iter().chain(others).collect()
    }

    pub fn is_source(&self, flag: &str) -> bool {
        self.uses_shim()
            && is_linked(flag)
            && matches!(Language::of(flag.as_ref()), Some(Language::Cuda | Language::Cpp))
    }

    /// With the user's flags, apart from those that add an input.
    fn compiler_with_flags(&self) -> Command {
        let mut command = self.compiler();
        command.args(self.flags.iter().filter(|flag| !is_linked(flag)));
        command
    }

    fn check_flags(&self) -> &'static [&'static str] {
        if self.is_checked { &shim::CHECK_FLAGS } else { &[] }
    }

    /// The flags that give the compiler `source`. No path is then taken for a flag.
    fn input(&self, source: &Path) -> Result<Vec<OsString>> {
        let start = Path::new(if source.to_string_lossy().starts_with('-') { "." } else { "" });
        Ok(self.include_flags()?.into_iter().chain([start.join(source).into()]).collect())
    }

    /// Each of its sources, preprocessed.
    pub fn texts(&self) -> Result<Vec<String>> {
        let text =
            |source| self.run(self.compiler_with_flags().args(self.check_flags()).arg("-E").args(self.input(source)?));
        self.sources().into_iter().map(text).collect()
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
        let linked = Vec::from_iter(self.flags.iter().filter(|flag| is_linked(flag) && !self.is_source(flag)));
        let (texts, mut linker) = (self.texts()?, self.compiler_with_flags());
        linker.args(["-shared", "-Xlinker", "-Bsymbolic"]);
        let (version, shim) =
            (self.run(self.compiler().arg("--version"))?, self.uses_shim().then(|| shim::source(self.is_checked)));
        let key =
            fingerprint(format!("{linker:?} {linked:?} {version} {} {}", texts.concat(), shim.unwrap_or_default()));
        let folder = setup::home()?.join("user-kernels").join(key);
        let library = folder.join(self.path.file_name().unwrap_or_default()).with_added_extension("so");
        // The text says nothing of what is linked in.
        if !library.is_file() || !linked.is_empty() {
            setup::make(&library, |file| {
                let inputs = if self.uses_shim() { self.objects(&texts, file)? } else { self.input(self.path)? };
                self.run(linker.args(inputs).args(linked).args(["-lm", "-o"]).arg(file)).map(drop)
            })?;
        }
        Ok(library)
    }

    /// Translates and compiles `texts` beside `file`. The link then has no flag that would bring in a sanitizer.
    fn objects(&self, texts: &[String], file: &Path) -> Result<Vec<OsString>> {
        let object = |(nth, text): (usize, &String)| {
            let [source, object] = ["ii", "o"].map(|extension| file.with_file_name(format!("{nth}.{extension}")));
            fs::write(&source, shim::translate(text, self.is_checked)?)?;
            self.run(self.compiler_with_flags().args(self.check_flags()).arg("-c").arg(source).arg("-o").arg(&object))?;
            Ok(object.into())
        };
        texts.iter().enumerate().map(object).chain([shim::object(self.is_checked).map(OsString::from)]).collect()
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
