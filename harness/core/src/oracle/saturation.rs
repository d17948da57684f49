//! What x86 kernels without VNNI are documented to lose.
//!
//! They multiply an unsigned byte by a signed one, and add the products in pairs that saturate at 16 bits. An int8 input
//! is first moved up by 128. For such an input oneDNN halves the weights instead, which loses their last bit.

use super::{Oracle, Window};
use crate::data::Source;
use crate::schema::Reduce;
use crate::tensor::Quantised;
use crate::{Case, DType, Op};

/// The least and the most that saturation adds to the sum of `products`. Which of them are paired depends on the layout.
fn loss(products: impl Iterator<Item = f64>) -> (f64, f64) {
    let mut products: Vec<f64> = products.collect();
    products.sort_by(f64::total_cmp);
    let excess =
        |pair: &[f64]| pair.iter().sum::<f64>().clamp(i16::MIN.into(), i16::MAX.into()) - pair.iter().sum::<f64>();
    (
        products.rchunks(2).map(excess).map(|lost| lost.min(0.0)).sum(),
        products.chunks(2).map(excess).map(|lost| lost.max(0.0)).sum(),
    )
}

fn unsigned(value: f64, dtype: DType) -> f64 {
    value - dtype.lowest()
}

/// The integers of a quantised convolution.
struct Integers<'a> {
    case: &'a Case,
    quantised: Vec<Quantised>,
    sources: Vec<Source>,
}

impl Integers<'_> {
    /// Each input with its weight. Padding holds the zero point.
    fn factors(&self, oracle: &Oracle, window: &Window) -> Vec<(f64, f64)> {
        let (channels, taps) = (window.channels(), oracle.plan.taps());
        let kernels = channels.clone().map(|channel| window.kernel(channel, &channels) * taps);
        let padding = self.quantised[0].quantiser.zero_point(0);
        let mut inputs: std::collections::BTreeMap<i64, f64> =
            kernels.flat_map(|first| first..first + taps).map(|tap| (tap, padding)).collect();
        window.for_each(|offset, tap| inputs.extend([(tap, self.sources[0].at(offset))]));
        inputs.into_iter().map(|(tap, x)| (x, self.sources[1].at(tap))).collect()
    }

    /// The least and the most that a kernel may add to the integer sum of `window`.
    fn error(&self, oracle: &Oracle, window: &Window) -> (f64, f64) {
        let (factors, x_type, w_type) =
            (self.factors(oracle, window), self.case.dtype, self.quantised[1].quantiser.dtype);
        let mut errors = Vec::new();
        if w_type == DType::I8 {
            errors.push(loss(factors.iter().map(|&(x, w)| unsigned(x, x_type) * w)));
        }
        if w_type == DType::I8 && x_type == DType::I8 {
            let halved: f64 = factors
                .iter()
                .map(|&(x, w)| (x.abs() + self.quantised[0].quantiser.zero_point(0).abs()) * (w % 2.0).abs())
                .sum();
            errors.push((-halved, halved));
        }
        // As a matrix product, it has the weights on the left, which is the unsigned side.
        if x_type == DType::I8 && self.case.op() == Op::ConvInteger {
            errors.push(loss(factors.iter().map(|&(x, w)| x * unsigned(w, w_type))));
        }
        errors.into_iter().fold((0.0, 0.0), |(low, high), (own_low, own_high)| (own_low.min(low), own_high.max(high)))
    }
}

impl Oracle {
    /// Whether each of `outputs`, a position and a value that is not the oracle's, is within what such a kernel may give.
    pub fn saturation_explains(&self, case: &Case, mut outputs: impl Iterator<Item = (i64, f64)>) -> bool {
        if case.quantisation.is_none() || self.reduce != Reduce::Dot || !case.before.is_empty() {
            return false;
        }
        let integers = Integers { case, quantised: case.quantised(), sources: Source::all(case) };
        outputs.all(|(position, actual)| {
            let (window, own) = (self.plan.window(position), self.of_the_node_at(position).value());
            let [x, w] = [0, 1].map(|nth| &integers.quantised[nth]);
            let scale = x.quantiser.scale(0) * w.quantiser.scale(window.filter % w.channels());
            let (least, most) = integers.error(self, &window);
            let output = |error: f64| {
                let real = self.chain.finish(self, position, super::Expected::exactly(own? + error * scale));
                self.quantised(position, real).value()
            };
            // One step more for the rounding of a tie.
            let slack = f64::from(u8::from(self.quantiser.is_some()));
            let within = |(a, b): (f64, f64)| a != b && (a.min(b) - slack..=a.max(b) + slack).contains(&actual);
            output(least).zip(output(most)).is_some_and(within)
        })
    }
}
