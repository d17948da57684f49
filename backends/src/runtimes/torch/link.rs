//! Links tch to the bridge while the worker runs.
//!
//! tch is built with `doc-only`, which leaves its C functions undefined. Each is defined here as a jump through a slot,
//! which is filled from the bridge of whichever libtorch was loaded. One that is missing here is an error of the linker.

use anyhow::{Context, Result};
use libloading::os::unix::Library;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

macro_rules! forwarded {
    ($($name:ident)+) => {
        $(#[allow(non_snake_case)]
        mod $name {
            use super::*;

            pub static SLOT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

            /// It touches no argument, so it has whichever signature its target has.
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("jmp qword ptr [rip + {}]", sym SLOT);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("adrp x16, {0}", "ldr x16, [x16, :lo12:{0}]", "br x16", sym SLOT);
            }
        })+

        static SLOTS: &[(&str, &AtomicPtr<c_void>)] = &[$((stringify!($name), &$name::SLOT)),+];
    };
}

forwarded! {
    get_and_reset_last_err at_get_num_threads at_set_num_threads at_tensor_of_blob at_free at_data_ptr at_defined at_device
    at_scalar_type at_dim at_shape at_copy_ ats_int ats_float ats_free

    atg_empty_strided atg_to atg_contiguous atg_set_requires_grad atg_unsqueeze atg_squeeze_dim atg_abs atg_pow_tensor_scalar
    atg_remainder atg_norm_scalaropt_dim atg_pad atg__make_per_tensor_quantized_tensor atg__make_per_channel_quantized_tensor
    atg_int_repr

    atg_max_pool1d atg_max_pool2d atg_max_pool3d
    atg_max_pool1d_with_indices atg_max_pool2d_with_indices atg_max_pool3d_with_indices
    atg_avg_pool1d atg_avg_pool2d atg_avg_pool3d
    atg_adaptive_avg_pool1d atg_adaptive_avg_pool2d atg_adaptive_avg_pool3d
    atg_adaptive_max_pool1d atg_adaptive_max_pool2d atg_adaptive_max_pool3d
    atg_conv1d atg_conv2d atg_conv3d
    atg_conv1d_padding atg_conv2d_padding atg_conv3d_padding
    atg_conv_transpose1d atg_conv_transpose2d atg_conv_transpose3d
    atg_max_unpool2d atg_max_unpool3d

    atg_avg_pool2d_backward atg_avg_pool3d_backward
    atg_max_pool2d_with_indices_backward atg_max_pool3d_with_indices_backward
    atg__adaptive_avg_pool2d_backward atg__adaptive_avg_pool3d_backward
    atg_adaptive_max_pool2d_backward atg_adaptive_max_pool3d_backward

    convict_choose_kernels convict_lp_pool convict_gradients convict_convolution_backward convict_quantised_conv
}

/// Nothing of tch may be called before this.
pub fn link(bridge: &'static Library) -> Result<()> {
    SLOTS.iter().try_for_each(|(name, slot)| {
        // SAFETY: only the address is taken, and the library is never unloaded.
        let address = unsafe { bridge.get::<*mut c_void>(name.as_bytes()) };
        slot.store(*address.with_context(|| format!("the bridge lacks {name}"))?, Ordering::Relaxed);
        Ok(())
    })
}
