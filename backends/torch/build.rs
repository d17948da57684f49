//! Compiles the calls that `tch` lacks.

fn main() {
    let include = std::path::Path::new(&std::env::var_os("LIBTORCH").expect("LIBTORCH is set")).join("include");
    let mut build = cc::Build::new();
    build.cpp(true).std("c++20").warnings(false).include(include.join("torch/csrc/api/include")).include(include);
    build.file("src/lp_pool.cpp").compile("lp_pool");
    println!("cargo::rerun-if-changed=src/lp_pool.cpp");
}
