//! The callbacks of SanitizerCoverage's `trace-pc` and `trace-cmp`. They are in the binary alone, because a fuzz target
//! has libFuzzer's.

use convict_backends::coverage;
use std::arch::naked_asm;

/// Defines the callback `name`, which passes its caller's address on to `to` in the `register` of the next argument.
macro_rules! callback {
    ($name:ident, $register:literal, $to:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            naked_asm!(concat!("mov ", $register, ", [rsp]"), "jmp {}", sym $to)
        }
    };
}

callback!(__sanitizer_cov_trace_pc, "rdi", block);
callback!(__sanitizer_cov_trace_const_cmp1, "rdx", compare::<i8>);
callback!(__sanitizer_cov_trace_const_cmp2, "rdx", compare::<i16>);
callback!(__sanitizer_cov_trace_const_cmp4, "rdx", compare::<i32>);
callback!(__sanitizer_cov_trace_const_cmp8, "rdx", compare::<i64>);
callback!(__sanitizer_cov_trace_switch, "rdx", switch);

/// Comparisons of two variables are mostly the bounds of loops, and those of floats are about the data.
macro_rules! ignored {
    ($($name:ident),*) => { $(#[unsafe(no_mangle)] extern "C" fn $name() {})* };
}

ignored!(__sanitizer_cov_trace_cmp1, __sanitizer_cov_trace_cmp2, __sanitizer_cov_trace_cmp4);
ignored!(__sanitizer_cov_trace_cmp8, __sanitizer_cov_trace_cmpf, __sanitizer_cov_trace_cmpd);

extern "C" fn block(caller: usize) {
    coverage::block(caller);
}

extern "C" fn compare<T: Into<i64>>(constant: T, value: T, caller: usize) {
    coverage::compare(caller, value.into(), constant.into());
}

/// `cases` holds their count, their width and then their constants.
extern "C" fn switch(value: i64, cases: *const i64, caller: usize) {
    // SAFETY: the compiler has laid the table out like that.
    let constants = unsafe { std::slice::from_raw_parts(cases.add(2), *cases as usize) };
    // Each passes for a comparison at one of the next addresses.
    constants.iter().zip(caller..).for_each(|(&constant, address)| coverage::compare(address, value, constant));
}
