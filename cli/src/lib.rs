//! The furl program: load files into a furl database and query it.
