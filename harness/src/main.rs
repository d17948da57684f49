mod allocator;
#[cfg(target_arch = "x86_64")]
mod sancov;
mod symbols;

fn main() -> std::process::ExitCode {
    convict::cli::main()
}
