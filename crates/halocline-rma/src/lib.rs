//! Safe MPI windows, and locks, counters and conditions across ranks.
