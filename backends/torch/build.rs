//! Compiles the calls that `tch` lacks.

fn main() {
    // The linters run with no libtorch.
    let Some(libtorch) = std::env::var_os("LIBTORCH") else { return };
    let include = std::path::Path::new(&libtorch).join("include");
    let mut build = cc::Build::new();
    build.cpp(true).std("c++20").warnings(false).include(include.join("torch/csrc/api/include")).include(include);
    build.file("src/lp_pool.cpp").compile("lp_pool");
}
