//! The encodings, kernels, dictionaries, filters and indexes against naive loops and ordered sets.
#![cfg(test)]

mod dictionaries;
mod encodings;
mod filters;
mod indexes;
mod inputs;
mod json;
mod kernels;
