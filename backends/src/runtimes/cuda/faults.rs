//! Bugs that real kernels have had, to be planted in convict's own so that `convict selftest` can look for them.
//!
//! A fault edits the source before it is compiled, or the geometry or a launch before it is used. The kernels
//! themselves know nothing of this file.

use super::geometry::Geometry;
use super::launch::{Kernel, Launch, columns};
use crate::spec::Spec;
use anyhow::{Context, Result, ensure};
use convict_core::{Attr, AutoPad, Case, join};

pub struct Fault {
    pub name: &'static str,
    pub about: &'static str,
    /// It shows only on large tensors.
    pub large: bool,
    /// It reads or writes below its buffer, which may upset a GPU.
    pub strays: bool,
    /// It is in a backward pass.
    pub is_backward: bool,
    change: Change,
}

enum Change {
    /// Replaces texts that each occur once.
    Source(&'static [(&'static str, &'static str)]),
    Geometry(fn(&mut Geometry, &Case)),
    Launch(fn(&mut Launch, &Geometry)),
}

const fn small(name: &'static str, about: &'static str, change: Change) -> Fault {
    Fault { name, about, large: false, strays: false, is_backward: false, change }
}

const fn large(name: &'static str, about: &'static str, change: Change) -> Fault {
    Fault { name, about, large: true, strays: false, is_backward: false, change }
}

const fn straying(name: &'static str, about: &'static str, change: Change) -> Fault {
    Fault { name, about, large: true, strays: true, is_backward: false, change }
}

const fn backward(name: &'static str, about: &'static str, edits: &'static [(&'static str, &'static str)]) -> Fault {
    Fault { is_backward: true, ..small(name, about, Change::Source(edits)) }
}

pub static ALL: &[Fault] = &[
    small(
        "clamp-start",
        "MaxPool clamps a negative window start to 0, and loses the dilation's phase",
        Change::Source(&[(
            "i64 offset = tap_offset(g, start, tap);",
            "Point clamped = start;
            bool past_end = false;
            for (int i = 0; i < 3; i++) {
                if (clamped.at[i] < 0) clamped.at[i] = 0;
                past_end |= clamped.at[i] + tap.at[i] * g.dilation[i] > start.at[i] + (g.kernel[i] - 1) * g.dilation[i];
            }
            i64 offset = past_end ? -1 : tap_offset(g, clamped, tap);",
        )]),
    ),
    large(
        "int32-count",
        "im2col's launch size overflows an int, and the failed launch goes unchecked",
        Change::Launch(|launch, g| {
            if launch.kernel.is_im2col() {
                *launch = Launch::of(launch.kernel, i64::from(columns(g) as i32) / launch.kernel.elements_per_thread());
            }
        }),
    ),
    straying(
        "int32-offset",
        "im2col's destination offset is an int",
        Change::Source(&[("i64 destination = first;", "int destination = first;")]),
    ),
    large(
        "int32-narrow",
        "im2col's 64-bit thread count passes through an int parameter",
        Change::Launch(|launch, _| {
            if launch.kernel.is_im2col() {
                launch.threads = (launch.threads as i32).into();
            }
        }),
    ),
    straying(
        "int32-divmod",
        "im2col's scalar path divides its index as an int",
        Change::Source(&[(
            "i64 entry = element / a.g.channels, channel = element % a.g.channels;",
            "i64 entry = (int)element / (int)a.g.channels, channel = (int)element % (int)a.g.channels;",
        )]),
    ),
    large(
        "float-index",
        "MaxPool carries its index in a float",
        Change::Source(&[("best_offset = offset;", "best_offset = (i64)(float)offset;")]),
    ),
    large(
        "int32-plane",
        "AveragePool computes the offset of its plane as an unsigned int",
        Change::Source(&[(
            "(const T *)a.x + output / product(g.out) * product(g.in);",
            "(const T *)a.x + (unsigned)(output / product(g.out) * product(g.in));",
        )]),
    ),
    small(
        "max-from-zero",
        "MaxPool's running maximum starts at 0",
        Change::Source(&[("narrow<T>(best);", "narrow<T>(best < 0 ? 0 : best);")]),
    ),
    small(
        "max-from-lowest",
        "MaxPool's running maximum starts at -FLT_MAX, which beats -inf",
        Change::Source(&[(
            "best = value;",
            "best = sizeof(T) == 4 && value < -3.402823466e38f ? -3.402823466e38f : value;",
        )]),
    ),
    small(
        "index-in-plane",
        "Indices count from the start of the plane",
        Change::Source(&[("-1 : plane + best_offset;", "-1 : best_offset;")]),
    ),
    small(
        "column-major-3d",
        "storage_order=1 swaps only the last two axes",
        Change::Source(&[(
            "(p.at[2] * g.in[1] + p.at[1]) * g.in[0] + p.at[0];",
            "(p.at[0] * g.in[2] + p.at[2]) * g.in[1] + p.at[1];",
        )]),
    ),
    small(
        "int8-unsigned",
        "int8 is compared as unsigned",
        Change::Source(&[
            ("widen(signed char value) { return value; }", "widen(signed char value) { return (unsigned char)value; }"),
            ("{ return (T)value; }", "{ return sizeof(T) == 1 ? (T)(int)value : (T)value; }"),
        ]),
    ),
    small(
        "count-overhang",
        "count_include_pad also counts what ceil_mode adds past the end pad",
        Change::Source(&[(" && !overhangs(g, origin, tap)", "")]),
    ),
    small(
        "count-pad-always",
        "AveragePool counts padding without count_include_pad",
        Change::Geometry(|g, _| g.count_include_pad = 1),
    ),
    small(
        "same-lower-as-upper",
        "SAME_LOWER puts the odd pad at the end",
        Change::Geometry(|g, case| {
            if case.node.auto_pad() == Some(AutoPad::SameLower) {
                std::mem::swap(&mut g.pad_begin, &mut g.pad_end);
            }
        }),
    ),
    small(
        "keep-last-window",
        "ceil_mode keeps a last window that starts past the input",
        Change::Geometry(|g, case| {
            for axis in (0..3).filter(|_| case.node.flag(Attr::CeilMode) && case.node.has_explicit_pads()) {
                let room =
                    g.input[axis] + g.pad_begin[axis] + g.pad_end[axis] - g.dilation[axis] * (g.kernel[axis] - 1);
                g.out[axis] = (room + 2 * g.stride[axis] - 2) / g.stride[axis];
            }
        }),
    ),
    small("depth-pad-lost", "the begin pad of the depth axis is dropped", Change::Geometry(|g, _| g.pad_begin[0] = 0)),
    small(
        "height-dilation",
        "Conv uses the width's dilation for the height",
        Change::Geometry(|g, case| {
            if case.node.weights.is_some() {
                g.dilation[1] = g.dilation[2];
            }
        }),
    ),
    small(
        "bias-per-group",
        "the bias is indexed within the group",
        Change::Source(&[("a.bias)[filter])", "a.bias)[filter % (g.filters / g.groups)])")]),
    ),
    small(
        "depthwise-multiplier",
        "a depthwise Conv assumes one filter for each channel",
        Change::Source(&[(
            "first_channel = filter / (g.filters / g.groups) * depth;",
            "first_channel = depth == 1 ? filter % g.channels : filter / (g.filters / g.groups) * depth;",
        )]),
    ),
    small(
        "vector-on-even",
        "im2col takes the four-channel path for any even channel count above 4",
        Change::Launch(|launch, g| {
            if launch.kernel == Kernel::Im2colScalar && g.channels % 2 == 0 && g.channels > 4 {
                *launch = Launch::of(Kernel::Im2colVector, columns(g) / 4);
            }
        }),
    ),
    small(
        "unroll-remainder",
        "GEMM, unrolled by 16 channels, skips a remainder of exactly one",
        Change::Source(&[(
            "channel < depth; channel++",
            "channel < depth - (depth > 16 && depth % 16 == 1); channel++",
        )]),
    ),
    small(
        "filter-tile-tail",
        "a filter tile with seven live filters stores six",
        Change::Source(&[(
            "if (filter >= live_filters) continue;",
            "if (filter >= live_filters - (live_filters == 7)) continue;",
        )]),
    ),
    small(
        "pixel-tile-tail",
        "a last pixel tile that holds a single pixel is skipped",
        Change::Source(&[(
            "if (pixel < live_pixels) y",
            "if (pixel < live_pixels && (first_pixel == 0 || live_pixels > 1)) y",
        )]),
    ),
    small(
        "tf32-weights",
        "float32 weights are cut to TF32",
        Change::Source(&[(
            "lane[p % 4] * weight;",
            "lane[p % 4] * (sizeof(T) == 4 ? __uint_as_float(__float_as_uint(weight) & ~0x1fffu) : weight);",
        )]),
    ),
    small(
        "grid-rounds-down",
        "a pool's grid has no block for the last, partial 256 outputs after the first",
        Change::Launch(|launch, _| {
            if matches!(launch.kernel, Kernel::MaxPool | Kernel::AveragePool) {
                launch.blocks = (launch.threads / super::launch::BLOCK).max(1);
            }
        }),
    ),
    backward(
        "gradient-overwrites",
        "AveragePool's backward stores its gradient, where windows that overlap must add",
        &[("atomicAdd(plane + at, ", "plane[at] = (")],
    ),
    backward(
        "gradient-to-all-maxima",
        "MaxPool's backward gives the whole gradient to each of several equal maxima",
        &[(
            "if (winner >= 0) atomicAdd(sums<T>(a) + base + winner, gradient);",
            "FOR_EACH_TAP(step, g) {
                i64 at = tap_offset(g, corner, step);
                if (at >= 0 && (at == winner || widen(((const T *)a.x)[base + at]) == most)) atomicAdd(sums<T>(a) + base + at, gradient);
            }",
        )],
    ),
    backward(
        "gradient-from-zero",
        "MaxPool's backward starts its maximum at 0, so a negative window hands nothing on",
        &[("if (winner < 0 || own > most ||", "if (own > most ||")],
    ),
    backward(
        "gradient-whole-kernel",
        "AveragePool's backward divides by the whole kernel, whatever the forward pass counted",
        &[("[nth]) / counted", "[nth]) / product(g.kernel)")],
    ),
    backward(
        "gradient-not-cleared",
        "The sums of a backward pass are cleared for as many elements as the output has",
        &[("if (thread_index(a) < a.threads) sums", "if (thread_index(a) < a.threads && thread_index(a) < a.g.batch * a.g.channels * product(a.g.out)) sums")],
    ),
];

/// The faults that a spec switches on.
pub(super) struct Faults(Vec<&'static Fault>);

impl Faults {
    /// Reads `a+b`.
    pub fn named(names: &str) -> Result<Self> {
        let position = |name: &str| {
            ALL.iter().position(|fault| fault.name.eq_ignore_ascii_case(name.trim())).with_context(|| {
                format!("there is no fault `{name}`; there are {}", join(ALL.iter().map(|f| f.name), ", "))
            })
        };
        let positions = names.split('+').map(position).collect::<Result<std::collections::BTreeSet<_>>>()?;
        Ok(Self(positions.into_iter().map(|nth| &ALL[nth]).collect()))
    }

    pub fn of(spec: &Spec) -> Result<Self> {
        spec.option("fault").map_or(Ok(Self(vec![])), Self::named)
    }

    /// The source of each module, with these faults in it.
    pub fn sources(&self) -> Result<[String; 4]> {
        let mut sources = super::MODULES.map(|module| [super::COMMON, module].concat());
        for fault in &self.0 {
            let Change::Source(edits) = fault.change else { continue };
            for (from, to) in edits {
                let most = sources.iter().map(|source| source.matches(from).count()).max();
                ensure!(most == Some(1), "fault {} no longer fits the kernels at `{from}`", fault.name);
                sources = sources.map(|source| source.replace(from, to));
            }
        }
        Ok(sources)
    }

    pub fn geometry(&self, mut geometry: Geometry, case: &Case) -> Geometry {
        for fault in &self.0 {
            if let Change::Geometry(change) = fault.change {
                change(&mut geometry, case);
            }
        }
        geometry
    }

    pub fn launch(&self, mut launch: Launch, geometry: &Geometry) -> Launch {
        for fault in &self.0 {
            if let Change::Launch(change) = fault.change {
                change(&mut launch, geometry);
            }
        }
        launch
    }
}

impl std::fmt::Display for Faults {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&join(self.0.iter().map(|fault| fault.name), "+"))
    }
}
