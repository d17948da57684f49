//! Keeps cases to what the user asked for, and away from what a backend lacks.

use super::dice::Dice;
use crate::{Case, DType, Op, quantisation};
use std::collections::BTreeSet;

/// What a runtime has a kernel for, or not: an operator, an opset and a type. It may have an operator at only some
/// opsets of one version.
pub type Cell = (Op, i64, DType);

pub fn cell_of(case: &Case) -> Cell {
    (case.op(), case.opset, case.dtype)
}

/// Whether float nodes get DequantizeLinear and QuantizeLinear around them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Qdq {
    #[default]
    Never,
    Sometimes,
    Always,
}

/// An empty list allows anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Narrowing {
    pub dtypes: Vec<DType>,
    pub opsets: Vec<i64>,
    /// Numbers of spatial axes.
    pub ranks: Vec<usize>,
    pub valid_only: bool,
    pub qdq: Qdq,
    pub lacking: BTreeSet<Cell>,
}

fn allows<T: PartialEq>(list: &[T], item: T) -> bool {
    list.is_empty() || list.contains(&item)
}

impl Narrowing {
    pub fn allows(&self, case: &Case) -> bool {
        allows(&self.dtypes, case.dtype)
            && allows(&self.opsets, case.opset)
            && allows(&self.ranks, case.x.len().saturating_sub(2))
            && (case.network.is_some() || !self.lacking.contains(&cell_of(case)))
            && (self.qdq != Qdq::Always || case.quantisation.is_some() || case.network.is_some())
            && (!self.valid_only || case.plan().is_ok())
    }

    pub(super) fn allows_qdq(&self, opset: i64) -> bool {
        self.qdq != Qdq::Never && opset >= quantisation::VERSIONS[0]
    }

    /// The types that the input of `op` may have at `opset`, float32 first.
    fn types(&self, op: Op, opset: i64) -> Vec<DType> {
        let has_opset = allows(&self.opsets, opset) && opset >= op.schema().versions[0];
        let is_open = |&dtype: &DType| allows(&self.dtypes, dtype) && !self.lacking.contains(&(op, opset, dtype));
        let exists =
            |dtype: &DType| op.has_type(*dtype, opset) || dtype.is_8_bit() && op.is_onnx() && self.allows_qdq(opset);
        DType::ALL.iter().copied().filter(|dtype| has_opset && exists(dtype) && is_open(dtype)).collect()
    }

    /// The opsets at which `op` has a type, oldest first.
    pub fn opsets_of(&self, op: Op) -> Vec<i64> {
        let generated = Op::ALL.iter().flat_map(|op| op.schema().versions).filter(|_| self.opsets.is_empty());
        let all: BTreeSet<i64> = generated.chain(&self.opsets).copied().collect();
        all.into_iter().filter(|&opset| !self.types(op, opset).is_empty()).collect()
    }

    /// `rank`, or an allowed one in its place.
    pub(super) fn rank(&self, dice: &mut Dice, rank: usize) -> usize {
        if allows(&self.ranks, rank) { rank } else { dice.pick(&self.ranks) }
    }

    /// Moves a node that has no attributes yet to an allowed opset and type. Nodes with one `key` get the same opset,
    /// so that they can share a model. Half the keys give the newest, which has the most attributes.
    pub(super) fn settle(&self, dice: &mut Dice, case: &mut Case, key: usize) {
        let op = case.op();
        if self.types(op, case.opset).is_empty() {
            let opsets = self.opsets_of(op);
            let nth = if key.is_multiple_of(2) { 0 } else { key / 2 };
            case.opset = opsets.iter().rev().cycle().nth(nth).copied().unwrap_or(case.opset);
        }
        let types = self.types(op, case.opset);
        if !types.is_empty() && !types.contains(&case.dtype) {
            case.dtype = dice.pick(&types);
        }
        if case.dtype.is_8_bit() && (op.schema().integer || !op.has_type(case.dtype, case.opset)) {
            case.quantise(case.dtype);
        }
    }
}

/// The flags that ask for it, each after a space.
impl std::fmt::Display for Narrowing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use crate::join;
        let lists = [
            ("dtypes", join(&self.dtypes, ",")),
            ("opsets", join(&self.opsets, ",")),
            ("ranks", join(&self.ranks, ",")),
        ];
        lists.iter().filter(|(_, list)| !list.is_empty()).try_for_each(|(flag, list)| write!(f, " --{flag} {list}"))?;
        f.write_str(if self.valid_only { " --valid-only" } else { "" })
    }
}
