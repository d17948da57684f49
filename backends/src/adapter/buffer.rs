//! Zeroed memory for a tensor. A large one costs only the pages that are written.

use super::fence;
use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut, MmapOptions};

/// Buffers from this size up are mapped. Below it, a mapping costs more than zeroing does.
const MAPPED: usize = 1 << 20;
/// Below a mapped buffer: an int32 offset that wraps reaches at most 2³¹ elements of 8 bytes back, and should
/// land here and give a wrong value, not damage something else.
const GUARD: usize = 16 << 30;
/// Around every buffer: vector kernels may read a little past the end. This is four AVX-512 vectors.
const SLACK: usize = 256;
/// It is not the poison of an output, or a stray read would pass for an element that was never written.
const AROUND: u8 = super::POISON - 1;
const HUGE_PAGE: usize = 2 << 20;

pub(crate) struct Buffer {
    storage: Storage,
    start: usize,
    len: usize,
}

enum Storage {
    Heap(Vec<u8>),
    Mapped(MmapMut),
    Exact(ExactBlock),
}

/// Exactly a tensor's bytes, from an allocator that watches what lies beside them.
struct ExactBlock(&'static mut [u8]);

impl ExactBlock {
    /// `None` unless the worker has a fence or AddressSanitizer.
    fn new(len: usize) -> Option<Self> {
        // SAFETY: a block of this size is always given. With one end on a page, it is aligned for its elements.
        unsafe {
            let sanitised = || crate::sanitizer::has_asan().then(|| libc::memalign(64, len));
            let start = fence::active().map(|fence| (fence.block)(len, 1)).or_else(sanitised)?.cast::<u8>();
            start.write_bytes(0, len);
            Some(Self(std::slice::from_raw_parts_mut(start, len)))
        }
    }
}

impl Drop for ExactBlock {
    fn drop(&mut self) {
        // SAFETY: both allocators are preloaded, so `free` reaches them. Nothing else refers to the block.
        unsafe { libc::free(self.0.as_mut_ptr().cast()) }
    }
}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self> {
        if let Some(block) = (1..MAPPED).contains(&len).then(|| ExactBlock::new(len)).flatten() {
            return Ok(Self { storage: Storage::Exact(block), start: 0, len });
        }
        if len < MAPPED {
            let heap = vec![0; len + 3 * SLACK];
            let start = SLACK + heap.as_ptr().align_offset(64);
            return Ok(Self { storage: Storage::Heap(heap), start, len });
        }
        let map = |guard: usize| MmapOptions::new().len(guard + len + HUGE_PAGE).no_reserve_swap().map_anon();
        let (map, start) = map(GUARD)
            .map(|map| (map, GUARD))
            .or_else(|_| map(0).map(|map| (map, 0)))
            .with_context(|| format!("cannot map {len} bytes"))?;
        let buffer = Self { storage: Storage::Mapped(map), start, len };
        buffer.advise(Advice::NoHugePage);
        Ok(buffer)
    }

    /// The spare bytes on both sides of a small buffer.
    fn slack(&mut self) -> impl Iterator<Item = &mut u8> {
        let heap = if let Storage::Heap(heap) = &mut self.storage { &mut heap[..] } else { &mut [] };
        let (before, rest) = heap.split_at_mut(self.start.min(heap.len()));
        before.iter_mut().chain(rest.iter_mut().skip(self.len))
    }

    /// Makes a read just outside it show in the output, and a write there in [`Self::is_overrun`].
    pub fn with_poison_around(mut self) -> Self {
        self.slack().for_each(|byte| *byte = AROUND);
        self
    }

    pub fn is_overrun(&mut self) -> bool {
        self.slack().any(|byte| *byte != AROUND)
    }

    /// Makes what is written from now on, and reading the holes, go by huge pages.
    pub fn use_huge_pages(&self) {
        self.advise(Advice::HugePage);
    }

    fn advise(&self, advice: Advice) {
        if let Storage::Mapped(map) = &self.storage {
            // Only a hint: kernels without huge pages refuse it.
            let _ = map.advise_range(advice, self.start, self.len);
        }
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.storage {
            Storage::Heap(heap) => &heap[self.start..][..self.len],
            Storage::Mapped(map) => &map[self.start..][..self.len],
            Storage::Exact(block) => block.0,
        }
    }
}

impl std::ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(heap) => &mut heap[self.start..][..self.len],
            Storage::Mapped(map) => &mut map[self.start..][..self.len],
            Storage::Exact(block) => block.0,
        }
    }
}
