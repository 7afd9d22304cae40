//! SQL over furl tables, on DataFusion.
