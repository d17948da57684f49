//! SplitMix64. Stored cases and exported scripts depend on these exact numbers, so no crate supplies them.

const STEP: u64 = 0x9E37_79B9_7F4A_7C15;

/// Number `index` of the stream `key`.
pub fn mix(key: u64, index: u64) -> u64 {
    let mut z = key.wrapping_add(index.wrapping_add(1).wrapping_mul(STEP));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// The first `N` bytes of the stream `key`.
pub fn bytes<const N: usize>(key: u64) -> [u8; N] {
    let mut bytes = [0; N];
    for (index, chunk) in bytes.chunks_mut(8).enumerate() {
        chunk.copy_from_slice(&mix(key, index as u64).to_le_bytes()[..chunk.len()]);
    }
    bytes
}
