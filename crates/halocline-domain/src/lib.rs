//! Domain decomposition, halo exchange and exact collectives for ndarray arrays.
