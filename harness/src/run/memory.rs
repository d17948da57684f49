//! How much memory the machine has to spare.

use std::fs::read_to_string;
use std::path::Path;

/// What workers may use in all by default: most of what is free, under the control groups' limits.
pub fn free_memory() -> u64 {
    let meminfo = read_to_string("/proc/meminfo").unwrap_or_default();
    let kibibytes = meminfo.split_once("MemAvailable:").and_then(|(_, rest)| first_number(rest));
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = cgroup_limit("/sys/fs/cgroup".as_ref(), &groups);
    kibibytes.map_or(4 << 30, |kibibytes| kibibytes << 10).min(limit.unwrap_or(u64::MAX)) / 10 * 7
}

/// The lowest limit of the `groups`, as /proc/self/cgroup lists them, and of the groups around them.
pub fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (root.into(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let limit = |folder: &Path| first_number(&read_to_string(root.join(folder).join(file)).ok()?);
        Path::new(group).ancestors().filter_map(limit).min()
    };
    groups.lines().filter_map(limit_of).min()
}

fn first_number(text: &str) -> Option<u64> {
    text.split_whitespace().next()?.parse().ok()
}
