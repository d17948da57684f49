//! The kinds of CPU, and of what stands in for one, as far as they make a runtime choose other kernels.

convict_core::named_enum! {
    pub enum Cpu {
        Sse41 = "sse41",
        Avx2 = "avx2",
        Avx512 = "avx512",
        /// These two are told from the two above for quantised cases only.
        Avx2Vnni = "avx2-vnni",
        Avx512Vnni = "avx512-vnni",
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
    /// The same kind with VNNI.
    pub fn with_vnni(self) -> Self {
        match self {
            Self::Avx2 => Self::Avx2Vnni,
            Self::Avx512 => Self::Avx512Vnni,
            other => other,
        }
    }

    /// Whether it has VNNI, as the kind of a quantised case. `None` unless it is an x86 CPU.
    pub fn has_vnni(self) -> Option<bool> {
        (self <= Self::Avx512Fp16).then_some(self > Self::Avx512)
    }

    pub fn this_machine_has_vnni() -> bool {
        #[cfg(target_arch = "x86_64")]
        return is_x86_feature_detected!("avx512vnni") || is_x86_feature_detected!("avxvnni");
        #[cfg(not(target_arch = "x86_64"))]
        false
    }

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
