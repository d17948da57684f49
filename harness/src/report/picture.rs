//! A finding as three small grids: the input under the failing window, the expected output, and the actual one.
//! They show the last two spatial axes.

use super::story::Story;
use crate::explain::taps;
use crate::finding::Finding;
use crate::judge::{Kind, Subject};
use convict_core::oracle::{Oracle, WindowOracle};
use convict_core::{unravel, volume};
use serde::Serialize;
use std::collections::BTreeSet;

/// A longer axis would not fit the page, and is cut down to what lies around the window.
const WHOLE: i64 = 12;

#[derive(Serialize)]
pub struct Picture {
    grids: Vec<Grid>,
}

#[derive(Serialize)]
struct Grid {
    caption: String,
    rows: Vec<Vec<Cell>>,
}

#[derive(Serialize)]
struct Cell {
    text: String,
    /// CSS classes.
    style: String,
}

fn cell(text: impl ToString, styles: &[(&str, bool)]) -> Cell {
    let style = convict_core::join(styles.iter().filter(|(_, set)| *set).map(|(name, _)| name), " ");
    Cell { text: text.to_string(), style }
}

/// The coordinates to draw out of `range`, with `None` for a gap.
fn ruler(range: std::ops::Range<i64>, focus: impl Iterator<Item = i64>) -> Vec<Option<i64>> {
    if range.end - range.start <= WHOLE {
        return range.map(Some).collect();
    }
    let near: BTreeSet<i64> =
        focus.flat_map(|at| at - 1..=at + 1).chain([range.start]).filter(|at| range.contains(at)).collect();
    let (mut ruler, mut next) = (Vec::new(), range.start);
    for at in near.into_iter().take(WHOLE as usize) {
        ruler.extend((at > next).then_some(None).into_iter().chain([Some(at)]));
        next = at + 1;
    }
    ruler.extend((next < range.end).then_some(None));
    ruler
}

/// The plane through `centre` of a tensor, where `rulers` has one entry for each spatial axis.
fn grid(caption: String, centre: &[i64], rulers: &[Vec<Option<i64>>], draw: impl Fn(&[i64]) -> Cell) -> Grid {
    let (last, flat) = (centre.len() - 1, rulers.len() == 1);
    let rows = if flat { &vec![Some(centre[last - 1])] } else { &rulers[rulers.len() - 2] };
    let one = |row: Option<i64>, column: Option<i64>| match row.zip(column) {
        Some((row, column)) => draw(&[&centre[..last - 1], &[row, column]].concat()),
        None => cell("…", &[("gap", true)]),
    };
    Grid {
        caption,
        rows: rows
            .iter()
            .map(|&row| rulers[rulers.len() - 1].iter().map(|&column| one(row, column)).collect())
            .collect(),
    }
}

fn offset(at: &[i64], shape: &[i64]) -> Option<i64> {
    at.iter().zip(shape).try_fold(0, |offset, (at, extent)| (0..*extent).contains(at).then(|| offset * extent + at))
}

impl Picture {
    pub fn of(finding: &Finding) -> Option<Self> {
        let subject = Subject::new(finding.case.clone());
        let oracle =
            subject.oracle.as_ref().ok().filter(|oracle| !oracle.node.plan.is_empty() && finding.then.is_none())?;
        // A wrong shape shows at the far end.
        let position = Story::position(finding, &subject).unwrap_or(oracle.outputs() - 1);
        let window = oracle.node_position(position).filter(|_| finding.case.network.is_none());
        let mut grids = Vec::from_iter(window.map(|own| input(finding, &oracle.node, own)));
        grids.extend((oracle.shape.len() > 2).then(|| outputs(finding, oracle, position)).into_iter().flatten());
        Some(Self { grids })
    }
}

fn input(finding: &Finding, oracle: &WindowOracle, position: i64) -> Grid {
    let (plan, window, case) = (&oracle.plan, oracle.plan.window(position), &finding.case);
    let taps = taps(oracle, position, 512);
    let rulers = plan.axes.iter().enumerate().map(|(nth, axis)| {
        let end = (axis.size + axis.pad_end).max(axis.start(window.coordinate(nth)) + axis.span());
        ruler(if axis.transposed { 0..axis.size } else { -axis.pad_begin..end }, taps.iter().map(|tap| tap.at[nth]))
    });
    let through = taps.iter().find(|tap| tap.value.is_some()).or(taps.first());
    let through = through.map_or(vec![0; plan.axes.len()], |tap| tap.at.clone());
    let centre = [&[window.image, window.channels().start], &through[..]].concat();
    let caption = format!("input, and the window of y[{}]", convict_core::join(unravel(position, &plan.shape), ","));
    grid(caption, &centre, &rulers.collect::<Vec<_>>(), |at| {
        let value = offset(at, &case.x).map(|offset| oracle.dtype.show(oracle.sources[0].at(offset)));
        let overhang = plan.axes.iter().zip(&at[2..]).any(|(axis, &at)| at >= axis.size + axis.pad_end.max(0));
        let tap = taps.iter().any(|tap| tap.at == at[2..]);
        let styles = [("tap", tap), ("pad", value.is_none() && !overhang), ("overhang", overhang)];
        cell(value.unwrap_or(if overhang { "past" } else { "pad" }.into()), &styles)
    })
}

fn outputs(finding: &Finding, oracle: &Oracle, position: i64) -> Vec<Grid> {
    let (right, indices) = (&oracle.shape, finding.kind == Some(Kind::Index));
    let own = finding.own_behaviour().and_then(|own| Some((own, own.indices_shape.as_ref().or(own.shape.as_ref())?)));
    let own = own.filter(|(_, shape)| shape.len() == right.len());
    let (centre, name) = (unravel(position, right), if indices { "Indices" } else { "output" });
    let extent = |axis: usize| own.map_or(0, |(_, shape)| shape[axis]).max(right[axis]);
    let rulers: Vec<_> = (2..right.len()).map(|axis| ruler(0..extent(axis), [centre[axis]].into_iter())).collect();
    let expected = grid(format!("expected {name}"), &centre, &rulers, |at| match offset(at, right) {
        None => cell("", &[("gap", true)]),
        Some(offset) => {
            let value = || oracle.at(offset).value().map(|value| oracle.output_type.show(value));
            let text = if indices { oracle.node.index_at(offset).map(|index| index.to_string()) } else { value() };
            cell(text.unwrap_or("?".into()), &[("tap", offset == position)])
        }
    });
    let actual = own.map(|(own, shape)| {
        let empty = if volume(shape) == 0 { " (empty)" } else { "" };
        grid(format!("{name} of {}{empty}", finding.backend), &centre, &rulers, |at| {
            let (Some(offset), expected) = (offset(at, shape), offset(at, right)) else {
                return if offset(at, right).is_some() {
                    cell("none", &[("bad", true)])
                } else {
                    cell("", &[("gap", true)])
                };
            };
            let (here, nth) = (Some(offset) == finding.position, offset as usize);
            let value = own.values.get(nth).or(own.value.as_ref().filter(|_| here)).cloned();
            let index = own.indices.get(nth).copied().or(own.index.filter(|_| here)).map(|index| index.to_string());
            let bad = expected.is_none() || own.differing.contains(&offset);
            cell(if indices { index } else { value }.unwrap_or("·".into()), &[("bad", bad)])
        })
    });
    [expected].into_iter().chain(actual).collect()
}
