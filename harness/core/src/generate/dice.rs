//! Choices drawn from `arbitrary`. Once the bytes run out, every choice is the first and every chance fails.

use arbitrary::Unstructured;
use std::ops::RangeInclusive;

pub struct Dice<'a> {
    bytes: Unstructured<'a>,
    /// The odds of every chance are replaced by their square root, so that 1% becomes 9%, and 50% stays.
    is_flat: bool,
}

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes: Unstructured::new(bytes), is_flat: false }
    }

    pub fn flat_if(self, is_flat: bool) -> Self {
        Self { is_flat, ..self }
    }

    pub fn range(&mut self, range: RangeInclusive<i64>) -> i64 {
        let low = *range.start();
        self.bytes.int_in_range(low..=low.max(*range.end())).unwrap_or(low)
    }

    pub fn percent(&mut self, percent: i64) -> bool {
        let weight = |stated: i64| if self.is_flat { (stated.max(0) << 16).isqrt() } else { stated };
        let (yes, no) = (weight(percent), weight(100 - percent));
        (255 - self.range(0..=255)) * (yes + no) < yes * 256
    }

    /// `choices` must not be empty. One that is listed twice is twice as likely.
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.range(0..=choices.len() as i64 - 1) as usize]
    }

    /// The weights must add up to between 1 and 256.
    pub fn weighted<T: Copy>(&mut self, choices: &[(T, i64)]) -> T {
        let mut point = self.range(0..=255) * choices.iter().map(|choice| choice.1).sum::<i64>() / 256;
        let chosen = choices.iter().find(|(_, weight)| {
            point -= weight;
            point < 0
        });
        chosen.unwrap_or(&choices[0]).0
    }
}
