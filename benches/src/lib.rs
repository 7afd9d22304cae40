//! Benchmarks of furl and its comparison with peers.
