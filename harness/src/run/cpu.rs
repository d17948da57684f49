//! The kinds of CPU, and of what stands in for one, as far as they make a runtime choose other kernels.

convict_core::named_enum! {
    pub enum Cpu {
        Sse41 = "sse41",
        Avx2 = "avx2",
        Avx512 = "avx512",
        /// AVX-512 with bfloat16 instructions.
        Avx512Bf16 = "avx512-bf16",
        /// AVX-512 with float16 instructions too, as on the CPUs that have AMX.
        Avx512Fp16 = "avx512-fp16",
        Aarch64 = "aarch64",
        /// Software drivers for Vulkan.
        Lavapipe = "lavapipe",
        SwiftShader = "swiftshader",
        Gpu = "gpu",
        Other = "other",
    }
}

impl Cpu {
    pub fn of_this_machine() -> Self {
        #[cfg(target_arch = "x86_64")]
        return match () {
            () if is_x86_feature_detected!("avx512fp16") => Self::Avx512Fp16,
            () if is_x86_feature_detected!("avx512bf16") => Self::Avx512Bf16,
            () if is_x86_feature_detected!("avx512f") => Self::Avx512,
            () if is_x86_feature_detected!("avx2") => Self::Avx2,
            () => Self::Sse41,
        };
        #[cfg(not(target_arch = "x86_64"))]
        Self::Other
    }
}
