//! Which kernels compute a node, and on how many threads.

use super::geometry::Geometry;
use convict_core::Op;
use std::ops::Range;

pub const BLOCK: i64 = 256;
// These mirror implicit_gemm.cu.
const LANES: i64 = 32;
const TILE_PIXELS: i64 = 4;
const TILE_FILTERS: i64 = 8;

/// Mirrors `Arguments` in common.cu. Pointers are addresses on the device, and 0 is null.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Arguments {
    pub geometry: Geometry,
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
        ImplicitGemm = "implicit_gemm",
    }
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Kernel,
    /// The size of the grid.
    pub blocks: i64,
    /// How many threads the kernel is told have work.
    pub threads: i64,
}

/// Each way of computing `op`, as the kernels that it runs in order.
pub fn algorithms(op: Op, g: &Geometry) -> Vec<Vec<Kernel>> {
    let im2col = if g.channels % 4 == 0 { Kernel::Im2colVector } else { Kernel::Im2colScalar };
    match op {
        Op::MaxPool => vec![vec![Kernel::MaxPool]],
        Op::AveragePool => vec![vec![Kernel::AveragePool]],
        Op::Conv => vec![vec![im2col, Kernel::Gemm], vec![Kernel::ImplicitGemm]],
        _ => vec![],
    }
}

/// The elements of the im2col matrix.
pub fn columns(g: &Geometry) -> i64 {
    (g.batch * g.pixels()).saturating_mul(g.row())
}

fn tiles(extent: i64, tile: i64) -> i64 {
    (extent + tile - 1) / tile
}

impl Launch {
    pub fn new(kernel: Kernel, g: &Geometry) -> Self {
        let threads = match kernel {
            Kernel::MaxPool | Kernel::AveragePool | Kernel::Gemm => g.outputs(),
            Kernel::Im2colScalar | Kernel::Im2colVector => columns(g) / kernel.elements_per_thread(),
            Kernel::ImplicitGemm => {
                let warps = tiles(g.pixels(), LANES * TILE_PIXELS) * tiles(g.filters / g.groups, TILE_FILTERS);
                g.batch * g.groups * warps * LANES
            }
        };
        Self::of(kernel, threads)
    }

    pub fn of(kernel: Kernel, threads: i64) -> Self {
        Self { kernel, blocks: tiles(threads, BLOCK), threads }
    }
}

impl Kernel {
    pub fn is_im2col(self) -> bool {
        matches!(self, Self::Im2colScalar | Self::Im2colVector)
    }

    pub fn elements_per_thread(self) -> i64 {
        if self == Self::Im2colVector { 4 } else { 1 }
    }

    /// The threads of this kernel that the output at `position` depends on.
    pub fn threads_behind(self, g: &Geometry, position: i64) -> Range<i64> {
        let (pixel, filter, image) =
            (position % g.pixels(), position / g.pixels() % g.filters, position / g.pixels() / g.filters);
        let thread = match self {
            Self::MaxPool | Self::AveragePool | Self::Gemm => position,
            Self::Im2colScalar | Self::Im2colVector => {
                let (row, threads) = (image * g.pixels() + pixel, g.row() / self.elements_per_thread());
                return row * threads..(row + 1) * threads;
            }
            Self::ImplicitGemm => {
                let (group_filters, tile) = (g.filters / g.groups, LANES * TILE_PIXELS);
                let pixel_tile = (image * g.groups + filter / group_filters) * tiles(g.pixels(), tile) + pixel / tile;
                let warp = pixel_tile * tiles(group_filters, TILE_FILTERS) + filter % group_filters / TILE_FILTERS;
                warp * LANES + pixel % LANES
            }
        };
        thread..thread + 1
    }
}
