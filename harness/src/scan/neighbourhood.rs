//! The nodes around a window node that a runtime may fuse with it.

use super::network::{Network, is_quantiser};
use convict_core::operators;
use std::collections::BTreeSet;

/// How many nodes are taken before it and after it, besides quantisers. Each is tried if the last could not be judged.
const REACHES: [(usize, usize); 4] = [(2, 4), (0, 4), (2, 0), (0, 0)];

/// The widest comes first, and the last is `window` alone.
pub fn neighbourhoods(network: &Network, window: usize) -> Vec<Vec<usize>> {
    let around = |(before, after)| {
        let mut walk = Walk { network, body: network.members[window].body, nodes: [window].into() };
        walk.up(window, before);
        walk.down(window, after);
        Vec::from_iter(walk.nodes)
    };
    let mut all: Vec<Vec<usize>> = Vec::new();
    for nodes in REACHES.map(around).into_iter().chain([vec![window]]) {
        all.extend((!all.contains(&nodes)).then_some(nodes));
    }
    all
}

struct Walk<'a> {
    network: &'a Network,
    body: usize,
    nodes: BTreeSet<usize>,
}

impl Walk<'_> {
    /// Takes node `nth` if it may, and returns what is left of `reach`.
    fn take(&mut self, nth: usize, reach: usize) -> Option<usize> {
        let member = &self.network.members[nth];
        let is_known = operators::of(&member.node).is_some() && !self.network.windows.contains(&nth);
        let left = reach.checked_sub(usize::from(!is_quantiser(&member.node)))?;
        (is_known && member.body == self.body && self.nodes.insert(nth)).then_some(left)
    }

    fn readers(&self, name: &str) -> BTreeSet<usize> {
        self.network.readers(name).iter().copied().filter(|&nth| self.network.members[nth].body == self.body).collect()
    }

    fn up(&mut self, nth: usize, reach: usize) {
        let network = self.network;
        for name in network.members[nth].reads.iter().filter(|name| !network.is_constant(name)) {
            let is_shared = self.readers(name).len() > 1;
            let writer = network.writer(name).filter(|&writer| !is_shared || is_quantiser(network.node(writer)));
            if let Some((writer, left)) = writer.and_then(|writer| Some((writer, self.take(writer, reach)?))) {
                self.up(writer, left);
            }
        }
    }

    fn down(&mut self, nth: usize, reach: usize) {
        let readers = self.network.members[nth].writes().next().map(|name| self.readers(name)).unwrap_or_default();
        let Some(&reader) = readers.first().filter(|_| readers.len() == 1) else { return };
        if let Some(left) = self.take(reader, reach) {
            self.up(reader, 0);
            self.down(reader, left);
        }
    }
}
