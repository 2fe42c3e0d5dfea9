//! Write a stencil once and run it on threads, MPI ranks or GPUs with the same bits.
