//! Zeroed memory for a tensor. A large one costs only the pages that are written.

use super::fence::FENCE;
use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut, MmapOptions};

/// Buffers from this size up are mapped. Below it, a mapping costs more than zeroing does.
const MAPPED: usize = 1 << 20;
/// Below a mapped buffer: an int32 offset that wraps reaches at most 2³¹ elements of 8 bytes back, and should
/// land here and give a wrong value, not damage something else.
const GUARD: usize = 16 << 30;
/// Around every buffer: vector kernels may read a little past the end. This is four AVX-512 vectors.
const SLACK: usize = 256;
const HUGE_PAGE: usize = 2 << 20;

pub(crate) struct Buffer {
    storage: Storage,
    start: usize,
    len: usize,
}

enum Storage {
    Heap(Vec<u8>),
    Mapped(MmapMut),
    Fenced(FencedBlock),
}

/// Exactly a tensor's bytes, from the worker's fence.
struct FencedBlock(&'static mut [u8]);

impl Drop for FencedBlock {
    fn drop(&mut self) {
        // SAFETY: the block came from this fence, and nothing else refers to it.
        FENCE.get().into_iter().for_each(|fence| unsafe { (fence.free)(self.0.as_mut_ptr().cast()) });
    }
}

impl Buffer {
    pub fn zeroed(len: usize) -> Result<Self> {
        if let Some(fence) = FENCE.get().filter(|_| (1..MAPPED).contains(&len)) {
            // SAFETY: a block of this size is always given. With one end on a page, it is aligned for its elements.
            let block = unsafe { std::slice::from_raw_parts_mut((fence.block)(len, 1).cast(), len) };
            block.fill(0);
            return Ok(Self { storage: Storage::Fenced(FencedBlock(block)), start: 0, len });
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
            Storage::Fenced(block) => block.0,
        }
    }
}

impl std::ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.storage {
            Storage::Heap(heap) => &mut heap[self.start..][..self.len],
            Storage::Mapped(map) => &mut map[self.start..][..self.len],
            Storage::Fenced(block) => block.0,
        }
    }
}
