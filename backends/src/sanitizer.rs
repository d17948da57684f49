//! Libraries that were built with AddressSanitizer, UBSan or the host shim's checks: what their workers need, and what their reports say.

use convict_core::Outcome;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// Runtimes keep memory until they exit. A small quarantine keeps a worker under its cap. 123 is the poison.
const ASAN_OPTIONS: &str = "detect_leaks=0:quarantine_size_mb=16:allocator_may_return_null=1:handle_abort=1:handle_sigill=1:\
                            detect_odr_violation=0:detect_stack_use_after_return=0:malloc_fill_byte=123:\
                            max_malloc_fill_size=1048576:color=never";
const UBSAN_OPTIONS: &str = "halt_on_error=1:print_stacktrace=1:color=never";
/// The files of frames that only did what they were asked to.
const NOT_TO_BLAME: [&str; 5] = ["sanitizer", "compiler-rt/", "/include/c++/", "/usr/include/", "sysdeps/"];
/// In place of a signal, for an access outside a buffer. The second is check.cpp's.
pub const STRAY_ACCESSES: [&str; 2] = ["AddressSanitizer", "an illegal address"];
/// The folder of the cache that has the host shim.
pub const OWN_HEADERS: &str = "kernel-headers";

/// Whether this process has AddressSanitizer.
pub fn has_asan() -> bool {
    // SAFETY: the symbol is only looked up.
    static HAS: LazyLock<bool> =
        LazyLock::new(|| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__asan_init".as_ptr()) }.is_null());
    *HAS
}

fn output(command: &mut Command) -> String {
    command.output().map_or(String::new(), |ran| String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into())
}

/// The variables that a worker needs to load `library`. None, unless it was built with a sanitizer.
pub fn environment(library: &Path) -> Vec<(&'static str, String)> {
    let needs = output(Command::new("ldd").arg("--data-relocs").arg(library));
    let path_of = |name: &str| {
        let line = needs.lines().find(|line| line.trim().starts_with(name))?;
        Some(line.split_once("=> ")?.1.rsplit_once(" (")?.0.to_owned())
    };
    // Clang leaves its run-time library to the program.
    let of_clang = || {
        let wanted = needs.contains("undefined symbol: __asan") || needs.contains("libclang_rt.asan");
        wanted.then(|| output(Command::new("clang").arg("-print-file-name=libclang_rt.asan-x86_64.so")).trim().into())
    };
    let asan = path_of("libasan.so").or_else(|| path_of("libclang_rt.asan")).or_else(of_clang);
    // The user's own options come last, and so win.
    let options = |key, own: &str| (key, format!("{own}:{}", std::env::var(key).unwrap_or_default()));
    let mut variables =
        Vec::from_iter((asan.is_some() || needs.contains("ubsan")).then(|| options("UBSAN_OPTIONS", UBSAN_OPTIONS)));
    if let Some(asan) = asan {
        // It looks for C++'s way of throwing only when it starts.
        let preloaded = format!("{asan}:{}", path_of("libstdc++.so").unwrap_or("libstdc++.so.6".into()));
        let heap = ("CONVICT_MALLOC", "system".into());
        variables.extend([("LD_PRELOAD", preloaded), options("ASAN_OPTIONS", ASAN_OPTIONS), heap]);
    }
    variables
}

/// Whether `path` is a file of the system, of a sanitizer or of convict, and not the user's.
pub fn is_foreign(path: &str) -> bool {
    NOT_TO_BLAME.iter().chain(&[OWN_HEADERS, "libasan", "libubsan", "libc.so"]).any(|part| path.contains(part))
}

/// The file and line of a frame such as `#0 0x7f12 in pool(int) /src/pool.c:42:7`, or else its library and offset.
fn place(frame: &str) -> Option<String> {
    let path = frame.split(" (BuildId").next()?.rsplit(' ').next()?.trim_matches(['(', ')']);
    let name = path.rsplit('/').next()?;
    (!is_foreign(path)).then(|| name.split(':').take(2).collect::<Vec<_>>().join(":"))
}

/// What a `line` from report.cpp says.
fn of_the_shim(line: &str) -> Option<Outcome> {
    if let Some(why) = line.strip_prefix("CUDA check cannot run: ") {
        return Some(Outcome::Unchecked(why.into()));
    }
    if let Some(why) = line.strip_prefix("CUDA check is too slow: ") {
        return Some(Outcome::Unsupported(why.into()));
    }
    let (how, rest) = line.strip_prefix("CUDA check: ")?.split_once(" | ")?;
    let (lines, details) = rest.split_once(" | ")?;
    Some(Outcome::Crashed { how: how.into(), log: details.into(), site: (lines != "?").then(|| lines.into()) })
}

/// The crash that a sanitizer has reported in `log`, at the innermost line that is the library's own.
pub fn crash(log: &str) -> Option<Outcome> {
    if let Some(outcome) = log.lines().rev().find_map(of_the_shim) {
        return Some(outcome);
    }
    let signs = [("ERROR: AddressSanitizer: ", "AddressSanitizer"), (": runtime error: ", "UBSan")];
    let (before, report, how) =
        signs.iter().find_map(|(sign, how)| log.split_once(sign).map(|(before, report)| (before, report, how)))?;
    let frames = report.lines().map(str::trim).skip_while(|line| !line.starts_with("#0 "));
    let site = frames.take_while(|line| line.starts_with('#')).find_map(place);
    let heading = report.lines().next()?;
    let what = if *how == "UBSan" { heading } else { heading.split(" on ").next()? };
    let access = report.lines().find(|line| line.contains(" of size ")).and_then(|line| line.split(" at ").next());
    let whereabouts = report.lines().find_map(|line| line.split_once(" is located ")?.1.split(" [").next());
    // What a program says before it aborts is the cause.
    let last_words = before.lines().rev().find(|line| !line.starts_with(['=', 'A'])).filter(|_| what == "ABRT");
    let log = convict_core::join([Some(what), access, whereabouts, last_words].into_iter().flatten(), ", ");
    Some(Outcome::Crashed { how: (*how).into(), log, site })
}
