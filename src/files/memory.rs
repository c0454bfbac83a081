//! Refuses work that needs more memory than the process may take. Running out later would end the process with no
//! message, and lose the work done so far.

use std::{fs, hint::black_box, path::Path};

use anyhow::Result;
use indicatif::HumanBytes;

use crate::error::refuse;

/// A smaller need is not worth checking, which a sweep would do thousands of times.
const NEGLIGIBLE_BYTES: u64 = 32 << 20;

/// Refuses if the process cannot take `bytes` more than it holds now. The message starts with `work`, and ends with the
/// advice in `fix`.
pub fn require_memory(bytes: u64, work: &str, fix: &str) -> Result<()> {
    if !has_memory(bytes) {
        refuse!(
            "{work} needs about {} of memory, which is more than this process may use. {fix}",
            HumanBytes(with_resident(bytes))
        );
    }
    Ok(())
}

/// Whether the process can take `bytes` more than it holds now.
pub fn has_memory(bytes: u64) -> bool {
    bytes < NEGLIGIBLE_BYTES
        || can_allocate(bytes) && cgroup_limit().is_none_or(|limit| with_resident(bytes) <= limit)
}

fn with_resident(bytes: u64) -> u64 {
    bytes + resident_bytes().unwrap_or(0)
}

/// Fails beyond `ulimit -v` or `-d`, and beyond the machine's memory and swap. No page is touched, so it is quick.
fn can_allocate(bytes: u64) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_granted = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    // The optimiser would drop an allocation that nothing uses.
    black_box(probe);
    is_granted
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    let kibibytes: u64 = field.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

/// The limit that a container or a batch scheduler sets on Linux. An allocation beyond it succeeds, and the
/// process is killed when it uses the pages.
fn cgroup_limit() -> Option<u64> {
    lowest_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// The lowest limit of the process's groups and their parents. Each line of `groups` is `ID:CONTROLLERS:PATH`, and
/// version 2 of cgroups names no controller.
fn lowest_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limit_of_line = |line: &str| {
        let (controller, group) = line.split_once(':')?.1.split_once(':')?;
        let file = match controller {
            "" => "memory.max",
            "memory" => "memory.limit_in_bytes",
            _ => return None,
        };
        let limit_of_group = |group: &Path| {
            fs::read_to_string(mount.join(controller).join(group).join(file)).ok()?.trim().parse::<u64>().ok()
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit_of_group).min()
    };
    groups.lines().filter_map(limit_of_line).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::write_atomic;

    #[test]
    fn a_parent_groups_limit_counts_in_both_versions_of_cgroups() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "3000\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            write_atomic(&mount.path().join(file), limit).unwrap();
        }
        assert_eq!(lowest_limit("0::/job/step\n", mount.path()), Some(3000));
        assert_eq!(lowest_limit("3:cpu:/job\n4:memory:/docker/1\n", mount.path()), Some(2000));
        assert_eq!(lowest_limit("0::/other\n", mount.path()), None);
    }
}
