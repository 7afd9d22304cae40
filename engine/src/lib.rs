//! An embedded storage engine for time-stamped events, with rollups that queries find by themselves.
