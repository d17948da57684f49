//! Which kernels compute a node, and on how many threads.

use super::geometry::Geometry;
use convict_core::{Case, DType, Op};
use std::collections::BTreeSet;
use std::ops::Range;

pub const BLOCK: i64 = 256;
// These mirror implicit_gemm.cu.
const CHUNK: i64 = 16;
const TERM_BYTES: usize = 32;
const LARGE_TILE: Tile = Tile { side: 128, threads: 256 };
const SMALL_TILE: Tile = Tile { side: 16, threads: 16 };
/// With fewer filters in a group, most of a large tile would be idle.
const MANY_FILTERS: i64 = 32;
/// The large tile has coordinates of 32 bits.
const LONGEST_AXIS: i64 = 1 << 29;

/// The filters and the pixels that a block of the implicit GEMM computes.
struct Tile {
    side: i64,
    threads: i64,
}

/// Mirrors `Arguments` in common.cu. Pointers are addresses on the device, and 0 is null.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Arguments {
    pub geometry: Geometry,
    pub first: i64,
    pub threads: i64,
    pub x: u64,
    pub weights: u64,
    pub bias: u64,
    pub columns: u64,
    pub y: u64,
    pub indices: u64,
}

convict_core::named_enum! {
    pub enum Kernel {
        MaxPool = "max_pool",
        AveragePool = "average_pool",
        Im2colScalar = "im2col_scalar",
        Im2colVector = "im2col_vector",
        Gemm = "gemm",
        PackLarge = "pack_large",
        PackSmall = "pack_small",
        ImplicitGemm = "implicit_gemm",
        ImplicitGemmSmall = "implicit_gemm_small",
        ClearSums = "clear_sums",
        NarrowSums = "narrow_sums",
        MaxPoolBackward = "max_pool_backward",
        AveragePoolBackward = "average_pool_backward",
    }
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Kernel,
    /// The number of the grid's first thread.
    pub first: i64,
    /// The size of the grid.
    pub blocks: i64,
    /// The kernel is told that the threads below this number have work.
    pub threads: i64,
}

/// Each way of computing `case`, as the kernels that it runs in order.
pub fn algorithms(case: &Case, g: &Geometry) -> Vec<Vec<Kernel>> {
    let im2col = if g.channels % 4 == 0 { Kernel::Im2colVector } else { Kernel::Im2colScalar };
    let backward = |kernel| vec![vec![Kernel::ClearSums, kernel, Kernel::NarrowSums]];
    match case.op() {
        Op::MaxPool if case.backward.is_some() => backward(Kernel::MaxPoolBackward),
        Op::AveragePool if case.backward.is_some() => backward(Kernel::AveragePoolBackward),
        Op::MaxPool => vec![vec![Kernel::MaxPool]],
        Op::AveragePool => vec![vec![Kernel::AveragePool]],
        Op::Conv => vec![vec![im2col, Kernel::Gemm], implicit_gemm(case.dtype, g)],
        _ => vec![],
    }
}

pub fn implicit_gemm(dtype: DType, g: &Geometry) -> Vec<Kernel> {
    let is_short = |axis: usize| {
        let (padded, span) =
            (g.pad_begin[axis] + g.input[axis] + g.pad_end[axis], g.kernel[axis].saturating_mul(g.dilation[axis]));
        padded.max(span) < LONGEST_AXIS
    };
    let fits_32_bits = (0..3).all(is_short) && g.channels / g.groups * g.input.iter().product::<i64>() < 1 << 31;
    if g.filters / g.groups >= MANY_FILTERS && dtype != DType::F64 && fits_32_bits {
        vec![Kernel::PackLarge, Kernel::ImplicitGemm]
    } else {
        vec![Kernel::PackSmall, Kernel::ImplicitGemmSmall]
    }
}

/// The elements of the im2col matrix.
pub fn columns(g: &Geometry) -> i64 {
    (g.batch * g.pixels()).saturating_mul(g.row())
}

/// The GEMM reads one chunk ahead.
fn listed_terms(g: &Geometry) -> i64 {
    (tiles(g.row() / g.groups, CHUNK) + 1) * CHUNK
}

fn tiles(extent: i64, tile: i64) -> i64 {
    (extent + tile - 1) / tile
}

impl Launch {
    pub fn new(kernel: Kernel, g: &Geometry) -> Self {
        let threads = match kernel.tile() {
            Some(Tile { side, threads }) => {
                g.batch * g.groups * tiles(g.pixels(), side) * tiles(g.filters / g.groups, side) * threads
            }
            None if kernel.packs() => kernel.packed_rows(g),
            None if kernel.is_im2col() => columns(g) / kernel.elements_per_thread(),
            None if matches!(kernel, Kernel::ClearSums | Kernel::NarrowSums) => g.inputs(),
            None => g.outputs(),
        };
        Self::of(kernel, threads)
    }

    pub fn of(kernel: Kernel, threads: i64) -> Self {
        Self { kernel, first: 0, blocks: tiles(threads, kernel.block()), threads }
    }

    /// The launches that run those of its threads which the outputs at `probes` depend on.
    pub fn behind(self, g: &Geometry, probes: &[i64]) -> Vec<Self> {
        let inside = probes.iter().filter(|&&at| at < g.outputs());
        let ranges = inside.map(|&at| self.kernel.threads_behind(g, at)).map(|range| (range.start, range.end));
        let part = |(first, end): (i64, i64)| {
            let threads = end.min(self.threads).min(self.blocks * self.kernel.block());
            Self { first, threads, blocks: tiles(threads - first, self.kernel.block()), ..self }
        };
        BTreeSet::from_iter(ranges).into_iter().map(part).collect()
    }
}

impl Kernel {
    pub fn is_im2col(self) -> bool {
        matches!(self, Self::Im2colScalar | Self::Im2colVector)
    }

    pub fn packs(self) -> bool {
        matches!(self, Self::PackLarge | Self::PackSmall)
    }

    fn packed_filters(self) -> i64 {
        if self == Self::PackLarge { LARGE_TILE.side } else { SMALL_TILE.side }
    }

    /// One for each term of each tile of filters.
    fn packed_rows(self, g: &Geometry) -> i64 {
        g.groups * tiles(g.filters / g.groups, self.packed_filters()) * listed_terms(g)
    }

    pub fn elements_per_thread(self) -> i64 {
        if self == Self::Im2colVector { 4 } else { 1 }
    }

    /// Its place in `MODULES`.
    pub fn module(self) -> usize {
        match self {
            Self::MaxPool | Self::AveragePool => 0,
            Self::Im2colScalar | Self::Im2colVector | Self::Gemm => 1,
            Self::PackLarge | Self::PackSmall | Self::ImplicitGemm | Self::ImplicitGemmSmall => 2,
            Self::ClearSums | Self::NarrowSums | Self::MaxPoolBackward | Self::AveragePoolBackward => 3,
        }
    }

    fn tile(self) -> Option<Tile> {
        match self {
            Self::ImplicitGemm => Some(LARGE_TILE),
            Self::ImplicitGemmSmall => Some(SMALL_TILE),
            _ => None,
        }
    }

    /// The threads in one of its blocks.
    pub fn block(self) -> i64 {
        self.tile().map_or(BLOCK, |tile| tile.threads)
    }

    /// The bytes of `columns` that it writes for the kernel after it.
    pub fn workspace(self, dtype: DType, g: &Geometry) -> usize {
        match self {
            _ if self.packs() => {
                let weights = (self.packed_rows(g) * self.packed_filters()) as usize;
                listed_terms(g) as usize * TERM_BYTES + weights * dtype.bytes().max(4)
            }
            _ if self.is_im2col() => (columns(g) as usize).saturating_mul(dtype.bytes()),
            Self::ClearSums => g.inputs() as usize * dtype.bytes().max(4),
            _ => 0,
        }
    }

    /// The threads of this kernel that the output at `position` depends on.
    fn threads_behind(self, g: &Geometry, position: i64) -> Range<i64> {
        let (pixel, filter, image) =
            (position % g.pixels(), position / g.pixels() % g.filters, position / g.pixels() / g.filters);
        let (nth, each) = match self.tile() {
            Some(Tile { side, threads }) => {
                let group_filters = g.filters / g.groups;
                let pixel_tile = (image * g.groups + filter / group_filters) * tiles(g.pixels(), side) + pixel / side;
                (pixel_tile * tiles(group_filters, side) + filter % group_filters / side, threads)
            }
            None if self.packs() => (0, self.packed_rows(g)),
            None if self.is_im2col() => (image * g.pixels() + pixel, g.row() / self.elements_per_thread()),
            None => (position, 1),
        };
        nth * each..(nth + 1) * each
    }
}
