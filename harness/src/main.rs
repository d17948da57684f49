mod allocator;

fn main() -> std::process::ExitCode {
    convict::cli::main()
}
