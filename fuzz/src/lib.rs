//! What the differential targets share. The work is in `convict::libfuzzer`.

/// Defines the fuzz target for one `convict::generate::FuzzTarget`.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        use convict::generate::FuzzTarget;
        use convict::libfuzzer::{COUNTERS, Client};

        /// libFuzzer treats this section as coverage, and clears it before each input.
        #[unsafe(link_section = "__libfuzzer_extra_counters")]
        static mut REACHED: [u8; COUNTERS] = [0; COUNTERS];

        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
            let reached = &raw mut REACHED;
            // SAFETY: libFuzzer calls the target from one thread, and reads the counters only between calls.
            Client(FuzzTarget::$name).test(bytes, unsafe { &mut *reached });
        });

        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
            Client(FuzzTarget::$name).mutate(data, size, max_size, seed)
        });
    };
}
