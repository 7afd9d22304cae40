//! One SQL query over many furl databases.
