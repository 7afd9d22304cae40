//! What furl's SQL layer, its cluster and its tests build on. A service needs none of it.

/// Time buckets in any zone: the one calendar of rollups, queries and SQL.
pub use furldb_codecs::calendar;

pub use crate::catalog::bloom_hash;
pub use crate::jobs::StartedJob;
pub use crate::query::Extent;
pub use crate::rows::export::{arrow_field, arrow_type};
pub use crate::rows::json::{ENUM_EXTENSION, EXTENSION_KEY, JSON_EXTENSION, UUID_EXTENSION, is_json_field, json_texts};
pub use crate::ship::ObjectStore;
pub use crate::storage::{Disk, FileSystem, FileVersion, WritableFile};

/// Which buckets a result lacks, and what fills them.
pub mod gaps {
    pub use crate::query::gaps::{Line, Method, Slot, Source, check_rows, grid, slots, sources};
}

/// The engine's filters and its ranking of indexes, for indexes over rows that are kept outside the database.
pub mod outside {
    pub use crate::catalog::conditions::{Condition, Conditions};
    pub use crate::plan::rank::{Candidate, Obstacle, Ranking, rank};
}

/// What filters and metrics are made of, for writing them out in another language.
pub mod parts {
    pub use furldb_codecs::expression::{JsonOperation, Operation, Scalar};
    pub use furldb_codecs::{json, number, text};
    pub use furldb_merge::Edge;

    pub use crate::catalog::{Checked, Checker};
    pub use crate::define::expr::{Branch, Form};
    pub use crate::define::filter::{Custom, Node, Test};
    pub use crate::define::look_up::LookUp;
    pub use crate::define::metric::{BloomReading, Function, HllImage, lossless_hll_image};
    pub use crate::define::sql::Sql;
}
