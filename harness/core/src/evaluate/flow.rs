//! A tensor that flows between nodes. Its elements are computed when they are first asked for.

use super::Fair;
use crate::data::Source;
use crate::{DType, volume};
use anyhow::{Result, ensure};
use std::sync::{Arc, OnceLock};

type Element = Box<dyn Fn(i64) -> Fair + Send + Sync>;
type Whole = Box<dyn Fn() -> Option<Vec<Fair>> + Send + Sync>;

pub type Flow = Arc<Values>;

pub struct Values {
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub element: Element,
    /// A quicker way to all the elements, which may decline.
    pub whole: Option<Whole>,
    /// `None` where each element is computed again whenever it is read.
    pub stored: Option<OnceLock<Vec<Fair>>>,
    /// What a DequantizeLinear made it of.
    pub quantised: Option<Integers>,
}

/// The integers of a quantised tensor, with a scale and a zero point for each.
pub struct Integers {
    pub values: Flow,
    pub scales: Flow,
    pub zero_points: Flow,
}

impl Values {
    /// One whose elements are not kept.
    pub fn new(dtype: DType, shape: Vec<i64>, element: impl Fn(i64) -> Fair + Send + Sync + 'static) -> Self {
        Self { dtype, shape, element: Box::new(element), whole: None, stored: None, quantised: None }
    }

    pub fn scalar(dtype: DType, value: f64) -> Flow {
        Self::new(dtype, vec![], move |_| Fair::exactly(value)).into()
    }

    pub fn len(&self) -> i64 {
        volume(&self.shape)
    }

    /// The element at row-major offset `position`.
    #[inline]
    pub fn at(&self, position: i64) -> Fair {
        match &self.stored {
            Some(stored) => stored.get_or_init(|| self.compute_all())[position as usize],
            None => (self.element)(position),
        }
    }

    fn compute_all(&self) -> Vec<Fair> {
        self.whole.as_ref().and_then(|whole| whole()).unwrap_or_else(|| (0..self.len()).map(&self.element).collect())
    }

    pub fn all(&self) -> impl Iterator<Item = Fair> {
        (0..self.len()).map(|position| self.at(position))
    }

    /// The values that the oracle's own reading gives, with 0 where it gives none.
    pub fn source(self: &Flow, is_lazy: bool) -> Source {
        let (own, value) = (self.clone(), |fair: Fair| if fair.is_open() { 0.0 } else { fair.value });
        match is_lazy {
            true => Source::Derived(Arc::new(move |position| value(own.at(position))), self.len()),
            false => Source::Stored(self.all().map(value).collect()),
        }
    }

    /// Its elements, without what they were computed from.
    pub fn detached(&self) -> Flow {
        let all: Vec<Fair> = self.all().collect();
        Self::new(self.dtype, self.shape.clone(), move |position| all[position as usize]).into()
    }

    /// Its elements in another arrangement: `source` gives the offset here of each offset there.
    pub fn view(self: &Flow, shape: Vec<i64>, source: impl Fn(i64) -> i64 + Send + Sync + 'static) -> Flow {
        let own = self.clone();
        Self::new(self.dtype, shape, move |position| own.at(source(position))).into()
    }

    /// With its axes lined up from the last of `shape`, and those of extent 1 repeated.
    pub fn broadcast(self: &Flow, shape: &[i64]) -> Result<Flow> {
        let fits = self.shape.iter().rev().zip(shape.iter().rev()).all(|(own, other)| *own == 1 || own == other);
        ensure!(fits && self.shape.len() <= shape.len(), "{:?} does not broadcast to {shape:?}", self.shape);
        let (own, result) = (self.shape.clone(), shape.to_vec());
        Ok(match () {
            () if own == shape => self.clone(),
            () if self.len() == 1 => {
                let (one, fair) = (self.clone(), OnceLock::new());
                Self::new(self.dtype, shape.into(), move |_| *fair.get_or_init(|| one.at(0))).into()
            }
            () => self.view(shape.into(), move |position| broadcast_offset(position, &result, &own)),
        })
    }
}

/// The offset in a tensor of shape `own` that is broadcast to `position` in one of shape `result`.
pub fn broadcast_offset(mut position: i64, result: &[i64], own: &[i64]) -> i64 {
    let (mut offset, mut step) = (0, 1);
    for (&own, &extent) in own.iter().rev().zip(result.iter().rev()) {
        (offset, step) = (offset + if own > 1 { position % extent * step } else { 0 }, step * own);
        position /= extent;
    }
    offset
}
