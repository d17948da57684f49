//! Asks the Vulkan loader which adapter a program would get. WebGPU's provider does not say.

use anyhow::{Context, Result, ensure};
use libloading::os::unix::Library;
use std::ffi::{CStr, c_void};

type Handle = *mut c_void;

/// VkInstanceCreateInfo with nothing asked for.
#[repr(C)]
#[derive(Default)]
struct CreateInfo {
    kind: u32,
    unused: [usize; 7],
}

/// The start of VkPhysicalDeviceProperties, with more than room for the rest.
#[repr(C)]
struct Properties {
    versions_and_ids: [u32; 4],
    kind: u32,
    name: [u8; 256],
    rest: [u64; 128],
}

/// VkPhysicalDeviceType, in the order in which WebGPU prefers them: discrete, integrated, virtual, other, software.
const PREFERRED: [u32; 5] = [2, 1, 3, 0, 4];

pub struct Adapter {
    pub name: String,
    pub is_software: bool,
}

pub fn preferred_adapter(loader: &Library) -> Result<Adapter> {
    let (mut instance, mut devices, mut count) = (std::ptr::null_mut(), [std::ptr::null_mut(); 16], 16u32);
    // SAFETY: these are the signatures in vulkan_core.h. Each buffer is as large as its call may fill.
    let all: Vec<Properties> = unsafe {
        let create =
            loader.get::<unsafe extern "system" fn(&CreateInfo, usize, &mut Handle) -> i32>(b"vkCreateInstance")?;
        let list = loader
            .get::<unsafe extern "system" fn(Handle, &mut u32, *mut Handle) -> i32>(b"vkEnumeratePhysicalDevices")?;
        let ask = loader.get::<unsafe extern "system" fn(Handle, &mut Properties)>(b"vkGetPhysicalDeviceProperties")?;
        ensure!(
            create(&CreateInfo { kind: 1, ..CreateInfo::default() }, 0, &mut instance) == 0,
            "Vulkan finds no driver"
        );
        ensure!(list(instance, &mut count, devices.as_mut_ptr()) >= 0, "Vulkan finds no device");
        let properties = |&device: &Handle| {
            let mut properties = std::mem::zeroed();
            ask(device, &mut properties);
            properties
        };
        devices[..count as usize].iter().map(properties).collect()
    };
    let best = all.iter().min_by_key(|one| PREFERRED.iter().position(|&kind| kind == one.kind));
    let best = best.context("Vulkan finds no device")?;
    let name = CStr::from_bytes_until_nul(&best.name)?.to_string_lossy().into_owned();
    Ok(Adapter { name, is_software: best.kind == PREFERRED[4] })
}
