//! A rank's fair share of the cores that it may use.

/// How many threads this process can run at once, given its affinity mask and its CPU quota.
pub(super) fn available() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// One word a core: 1 where this process may run.
#[cfg(all(feature = "mpi", target_os = "linux"))]
pub(super) fn affinity() -> Vec<i64> {
    let cores = libc::CPU_SETSIZE as usize;
    // SAFETY: a zeroed set is valid, the call is told its size, and each index is inside it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of_val(&set), &mut set) == 0 {
            return (0..cores)
                .map(|core| libc::CPU_ISSET(core, &set).into())
                .collect();
        }
    }
    (0..cores).map(|core| (core < available()).into()).collect()
}

/// One word a core: 1 where this process may run.
#[cfg(all(feature = "mpi", not(target_os = "linux")))]
pub(super) fn affinity() -> Vec<i64> {
    vec![1; available()]
}

/// Divides each core of `mask` among its `users`. If fewer cores are `available` than the mask
/// holds, a quota is at work, and the node's ranks share that too.
#[cfg(any(feature = "mpi", test))]
pub(super) fn share(mask: &[i64], users: &[i64], available: usize, node_size: usize) -> usize {
    let ours = || mask.iter().zip(users).filter(|(may_use, _)| **may_use != 0);
    let cores = (ours().map(|(_, &users)| 1.0 / users as f64).sum::<f64>() + 1e-6) as usize;
    let quota = if available < ours().count() {
        available / node_size
    } else {
        cores
    };
    cores.min(quota).max(1)
}

#[cfg(test)]
mod tests {
    use super::share;

    #[test]
    fn each_core_is_divided_among_the_ranks_that_may_use_it() {
        assert_eq!(share(&[1; 12], &[3; 12], 12, 3), 4, "unbound");
        assert_eq!(
            share(&[1, 1, 1, 0, 0, 0], &[1; 6], 3, 2),
            3,
            "bound to cores"
        );
        assert_eq!(
            share(&[1, 1, 1, 1, 0, 0, 0, 0], &[2; 8], 4, 4),
            2,
            "two ranks a socket"
        );
        assert_eq!(share(&[1; 2], &[7; 2], 2, 7), 1, "oversubscribed");
        assert_eq!(share(&[1; 64], &[2; 64], 8, 2), 4, "under a quota");
    }
}
