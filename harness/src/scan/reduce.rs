//! Finds the fewest nodes that still show a fault.

use anyhow::Result;
use std::time::Instant;

/// Takes runs of `nodes` out for as long as the rest `shows` it: halves first, and single nodes last.
pub fn reduce(
    mut nodes: Vec<usize>,
    deadline: Instant,
    mut shows: impl FnMut(&[usize]) -> Result<bool>,
) -> Result<Vec<usize>> {
    let mut length = nodes.len().div_ceil(2);
    while nodes.len() > 1 && Instant::now() < deadline {
        let (before, mut end) = (nodes.len(), nodes.len());
        while end > 0 && Instant::now() < deadline {
            let start = end.saturating_sub(length);
            let rest = [&nodes[..start], &nodes[end..]].concat();
            if !rest.is_empty() && shows(&rest)? {
                nodes = rest;
            }
            end = start;
        }
        if length == 1 && nodes.len() == before {
            break;
        }
        length = length.min(nodes.len()).div_ceil(2);
    }
    Ok(nodes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn the_guilty_nodes_are_left_wherever_they_lie_after_few_runs() {
        for guilty in [vec![0], vec![499, 500, 501], vec![3, 998]] {
            let mut runs = 0;
            let shows = |nodes: &[usize]| {
                runs += 1;
                Ok(guilty.iter().all(|one| nodes.contains(one)))
            };
            assert_eq!(reduce((0..1000).collect(), Instant::now() + Duration::from_secs(600), shows).unwrap(), guilty);
            assert!(runs < 60, "{runs}");
        }
    }
}
