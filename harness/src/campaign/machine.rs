//! What a bug report has to say about where a run took place.

use std::time::SystemTime;

fn field(path: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(path).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim_start_matches([' ', '\t', ':', '=']).trim_matches('"').to_owned())
}

/// The model, and the vector extensions that decide which kernels run.
pub fn cpu() -> String {
    let flags = field("/proc/cpuinfo", "flags").unwrap_or_default();
    let telling = ["sse4_1", "avx2", "avx512f", "avx512_bf16", "avx512_fp16", "amx_tile"];
    let present: Vec<&str> = telling.into_iter().filter(|flag| flags.split(' ').any(|has| has == *flag)).collect();
    let model = field("/proc/cpuinfo", "model name").unwrap_or("unknown".into());
    format!("{model} ({} {})", std::env::consts::ARCH, present.join(" "))
}

pub fn os() -> String {
    field("/etc/os-release", "PRETTY_NAME").unwrap_or("Linux".into())
}

/// The time, and a random part to tell apart runs that start together.
pub fn run_id() -> String {
    use std::hash::BuildHasher;
    let random = std::hash::RandomState::new().hash_one(std::process::id()) as u32;
    format!("{}-{random:08x}", humantime::format_rfc3339_millis(SystemTime::now()))
}
