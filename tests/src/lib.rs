//! Tests of furl through its public interfaces.
