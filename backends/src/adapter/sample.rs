//! Picks the elements of a large output that are worth the oracle's time, reading every element once.

/// How many equal parts an output is cut into.
const PARTS: usize = 128;

/// Where each part has its smallest and its largest bit pattern.
///
/// Large cases have data whose outputs are all small and not negative, so memory left as zeros or as poison, a NaN
/// and a stray value each become an extreme of their part.
pub fn extremes(bytes: &[u8], width: usize) -> Vec<i64> {
    match width {
        1 => extremes_of(bytes, u8::from_le_bytes),
        2 => extremes_of(bytes, u16::from_le_bytes),
        4 => extremes_of(bytes, u32::from_le_bytes),
        _ => extremes_of(bytes, u64::from_le_bytes),
    }
}

fn extremes_of<const N: usize, T: Copy + Ord>(bytes: &[u8], read: impl Fn([u8; N]) -> T) -> Vec<i64> {
    const BLOCK: usize = 4096;
    let elements = bytes.as_chunks::<N>().0;
    let part_len = elements.len().div_ceil(PARTS).max(1);
    let mut positions = Vec::new();
    for (nth, part) in elements.chunks(part_len).enumerate() {
        // The loop over a block tracks no position, so it vectorises. Only two blocks are then searched.
        let range = |block: &[[u8; N]]| {
            block.iter().fold((read(block[0]), read(block[0])), |(low, high), &e| (low.min(read(e)), high.max(read(e))))
        };
        let ranges: Vec<(T, T)> = part.chunks(BLOCK).map(range).collect();
        let lowest = ranges.iter().map(|range| range.0).zip(0..).min();
        let highest = ranges.iter().map(|range| range.1).zip(0..).max();
        for (value, block) in lowest.into_iter().chain(highest) {
            let found = (block * BLOCK..part.len()).find(|&at| read(part[at]) == value);
            positions.extend(found.map(|at| (nth * part_len + at) as i64));
        }
    }
    positions
}

/// The first element of each part that differs between the two outputs.
pub fn differences(bytes: &[u8], other: &[u8], width: usize) -> Vec<i64> {
    let part_len = (bytes.len() / width).div_ceil(PARTS).max(1) * width;
    let parts = bytes.chunks(part_len).zip(other.chunks(part_len)).enumerate().filter(|(_, (a, b))| a != b);
    let first = |(nth, (a, b)): (usize, (&[u8], &[u8]))| {
        a.iter().zip(b).position(|(a, b)| a != b).map(|at| ((nth * part_len + at) / width) as i64)
    };
    parts.filter_map(first).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_odd_element_anywhere_is_picked() {
        for (at, odd) in [(0, 0.0), (4095, f32::NAN), (4096, -1.0), (777_777, 1e30), (999_999, 0.0)] {
            let mut values: Vec<f32> = (0..1_000_000).map(|i| (1 + i % 97) as f32).collect();
            let plain: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            values[at] = odd;
            let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
            assert!(extremes(&bytes, 4).contains(&(at as i64)), "{odd} at {at}");
            assert_eq!(differences(&bytes, &plain, 4), [at as i64]);
        }
    }
}
