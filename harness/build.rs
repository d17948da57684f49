//! Instrumented libraries find SanitizerCoverage's callbacks in the binary, so it has to export them.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol=__sanitizer_cov_*");
}
