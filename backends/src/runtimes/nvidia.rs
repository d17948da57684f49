//! NVIDIA's libraries, at the versions that the pinned libtorch requires. The pinned ONNX Runtime accepts them too.

use crate::package::Wheel;
use crate::setup;
use crate::spec::Spec;
use anyhow::Result;

pub const CUDART: Wheel =
    Wheel::nvidia("nvidia-cuda-runtime", "13.2.86", "3498247680dfddce31bad102af7e3e26fc795342a3cac64722bb0fa95e7f60f0");
pub const CUPTI: Wheel =
    Wheel::nvidia("nvidia-cuda-cupti", "13.2.86", "8fa29f15dd8336181f961764d9d95236fc6b931dd0c8fcf8cd70aab0c310b586");
pub const NVRTC: Wheel =
    Wheel::nvidia("nvidia-cuda-nvrtc", "13.2.86", "8111c5130e967b78222ea2124145f8efe9ce201b752b2579a2513100a53be1c5");
pub const NVJITLINK: Wheel =
    Wheel::nvidia("nvidia-nvjitlink", "13.2.86", "285a9cead9924391588d794400bdd7e8f9d1a277a7d78ed79acfa0ea702a14dd");
pub const CUBLAS: Wheel =
    Wheel::nvidia("nvidia-cublas", "13.4.1.3", "a5917cb642cfb07f4a0231ee16aec7e2e0357d8cb8b1b78a0c9c68dba3e6afc7");
pub const CURAND: Wheel =
    Wheel::nvidia("nvidia-curand", "10.4.2.66", "9bb3796a2f6223454b2e326e3d7572c1500cfa4d629de827676b4eeecd30ab0c");
pub const CUFFT: Wheel =
    Wheel::nvidia("nvidia-cufft", "12.2.0.57", "34da27fadf3979b0b042c43823f0530be8408b86df31ee0108e1ca0b621d4ef6");
pub const CUFILE: Wheel =
    Wheel::nvidia("nvidia-cufile", "1.17.1.22", "87feaf8c3ad20d3d03a01933181801ff6892bace5c8f0b1e4b48f319d3e62d36");
pub const CUSPARSE: Wheel =
    Wheel::nvidia("nvidia-cusparse", "12.7.10.12", "25907c75e4db1581685f06f61cc6cdecc04611765516a52373e0a18ebd69fa00");
pub const CUSPARSELT: Wheel = Wheel::nvidia(
    "nvidia-cusparselt-cu13",
    "0.8.1",
    "786ce87568c303fadb5afcc7102d454cd3040d75f6f8626f5db460d1871f4dd0",
);
pub const NCCL: Wheel =
    Wheel::nvidia("nvidia-nccl-cu13", "2.30.7", "cefa7fdb9710efd0f39c5f1be1d61ff6fc9a996c451265bd7fbdcf9455ed4b50");
pub const NVSHMEM: Wheel =
    Wheel::nvidia("nvidia-nvshmem-cu13", "3.7.2", "b9a4f843c62b5dded8ad33fd6d220e007dcd39f06cee549292f5ba14ce4c235c");
pub const CUDNN: Wheel =
    Wheel::nvidia("nvidia-cudnn-cu13", "9.26.0.51", "9c976d539786698c71d6bcdbe2053b7485fae062ff7e1215d2f2ff67b1a2149a");

/// Loads those of them that were unpacked with `spec`, for a runtime whose own libraries have no search path.
/// Where there are none, as for `@PATH`, the system's are used.
pub fn preload(spec: &Spec) -> Result<()> {
    let root = setup::root(spec)?.join("nvidia");
    let in_order = ["cudart", "nvJitLink", "nvrtc", "cublasLt", "cublas", "curand", "cufft", "cudnn"];
    for name in in_order.map(|name| format!("lib{name}.so")) {
        if let Some(path) =
            ["cu13/lib", "cudnn/lib"].iter().find_map(|folder| setup::find_in(&root.join(folder), &name))
        {
            super::load(&path)?;
        }
    }
    Ok(())
}
