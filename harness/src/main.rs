mod allocator;
mod symbols;

fn main() -> std::process::ExitCode {
    convict::cli::main()
}
