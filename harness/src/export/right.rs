//! The right outputs as numbers, for a regression test and for the lines that open a report.

use super::checks::{differing, range, tolerance, widest};
use crate::finding::Finding;
use crate::judge::Kind;
use convict_core::oracle::Oracle;
use convict_core::{DType, volume};
use serde::Serialize;
use std::collections::BTreeSet;

/// Of a larger output, a test checks this many first elements, and those that differed.
const CHECKED: i64 = 256;
/// How many elements fit a line of a report.
const SHOWN: usize = 16;

#[derive(Clone, Serialize)]
struct Element {
    at: i64,
    /// Any of these is right. Only an index can have several.
    choices: Vec<String>,
    /// The same, for indices that count within one plane.
    plane_choices: Vec<i64>,
    /// Anything from the first to the second is right, in place of the choice.
    range: Option<[String; 2]>,
}

#[derive(Serialize)]
pub struct Output {
    nth: usize,
    name: String,
    dtype: DType,
    shape: Vec<i64>,
    count: i64,
    /// Those that have a right value.
    elements: Vec<Element>,
    /// Every element is among them, with one choice.
    is_whole: bool,
    tolerance: String,
    /// It is the output that differed, and these are its elements from the first that did.
    is_shown: bool,
    shown: Vec<Element>,
    /// The runtime gave it this shape too.
    has_this_shape: bool,
}

pub fn positions(finding: &Finding, oracle: &Oracle) -> BTreeSet<i64> {
    let differing = differing(finding, oracle);
    let first = if oracle.is_large() { 1 } else { CHECKED };
    (0..first).chain(differing.iter().copied()).filter(|&at| at < oracle.outputs()).collect()
}

/// Each output of the finding's model. For an invalid node they have its input's shape, and no elements.
pub fn outputs(finding: &Finding, oracle: Option<&Oracle>) -> Vec<Output> {
    let case = &finding.case;
    let (each, names) = (oracle.map_or(vec![], Oracle::of_each_output), case.outputs());
    let named = names.iter().find(|(name, _)| finding.message.split(['[', ' ']).next() == Some(name));
    let differed = match finding.kind {
        Some(Kind::Index) => "indices",
        _ => &named.unwrap_or(&names[0]).0,
    };
    let one = |(nth, (name, dtype)): (usize, (String, DType))| {
        let oracle = each.iter().find(|own| own.place() == nth).or(oracle);
        let shape = oracle.map_or(case.node_output(), |oracle| oracle.shape.clone());
        let judged =
            oracle.into_iter().flat_map(|oracle| positions(finding, oracle).into_iter().map(move |at| (oracle, at)));
        let judged = Vec::from_iter(judged);
        let elements = Vec::from_iter(judged.iter().filter_map(|&(oracle, at)| element(finding, oracle, at, dtype)));
        let tolerances = judged.iter().filter_map(|&(oracle, at)| tolerance(finding, oracle, at));
        let own_shape = finding
            .own_behaviour()
            .and_then(|own| own.indices_shape.as_ref().filter(|_| name == "indices").or(own.shape.as_ref()));
        let first = finding.position.filter(|&at| at >= SHOWN as i64).unwrap_or(0);
        Output {
            is_whole: elements.len() as i64 == volume(&shape)
                && elements.iter().all(|one| one.choices.len() == 1 && one.range.is_none()),
            tolerance: widest(tolerances.filter(|_| dtype != DType::I64)),
            is_shown: name == differed,
            shown: elements.iter().filter(|one| one.at >= first).take(SHOWN).cloned().collect(),
            has_this_shape: own_shape == Some(&shape),
            count: volume(&shape),
            nth,
            name,
            dtype,
            shape,
            elements,
        }
    };
    case.outputs().into_iter().enumerate().map(one).collect()
}

fn element(finding: &Finding, oracle: &Oracle, at: i64, dtype: DType) -> Option<Element> {
    let range = range(finding, oracle, at).map(|ends| ends.map(|end| DType::F64.show(end)));
    let value = oracle.at(at).value().filter(|_| range.is_some() || tolerance(finding, oracle, at).is_some())?;
    if dtype != DType::I64 || !finding.case.node.indices {
        return Some(Element { at, choices: vec![DType::F64.show(value)], plane_choices: vec![], range });
    }
    let (indices, sizes) = (oracle.indices_of(at), &finding.case.x[2..]);
    let in_plane = |&index: &i64| {
        if !finding.case.node.flag(convict_core::Attr::StorageOrder) {
            return index % volume(sizes);
        }
        let reversed: Vec<i64> = sizes.iter().rev().copied().collect();
        convict_core::unravel(index, &reversed).iter().rev().zip(sizes).fold(0, |offset, (at, size)| offset * size + at)
    };
    let choices: Vec<String> = indices.iter().map(i64::to_string).collect();
    (!choices.is_empty()).then(|| Element {
        at,
        choices,
        plane_choices: indices.iter().map(in_plane).collect(),
        range: None,
    })
}
