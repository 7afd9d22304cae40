//! What a worker says of its database. It travels as the version in datafusion-distributed's `GetWorkerInfo`.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::error::Result;
use furldb::plumbing::Extent;
use furldb::{Snapshot, TableDef};
use serde::{Deserialize, Serialize};

use crate::codec::{from_bytes, to_bytes};
use crate::error::failure;

/// Plans and partial states are understood only by the release that made them.
const RELEASE: &str = concat!("furl-", env!("CARGO_PKG_VERSION"));

#[derive(Serialize, Deserialize)]
pub(crate) struct Description {
    /// 0 if nothing was ever written to the database.
    pub identity: u128,
    pub tables: Vec<Shard>,
}

/// One worker's part of a table.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub table: Arc<TableDef>,
    pub extent: Extent,
    pub may_lose_raw_rows: bool,
    /// For each rollup, the time from which it has buckets, in microseconds.
    pub view_starts: BTreeMap<String, i64>,
}

impl Shard {
    fn of(snapshot: &Snapshot, table: Arc<TableDef>) -> furldb::Result<Self> {
        let start = |name: &String| Ok((name.clone(), snapshot.rollup_start(&table.name, name)?.micros()));
        let view_starts = table.rollups.iter().map(|rollup| start(&rollup.name)).collect::<furldb::Result<_>>()?;
        Ok(Self {
            extent: snapshot.extent(&table.name)?,
            may_lose_raw_rows: snapshot.may_lose_raw_rows(&table),
            view_starts,
            table,
        })
    }
}

impl Description {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let tables = snapshot
            .tables()
            .into_iter()
            .filter(|table| !furldb_sql::external::is_reserved(&table.name))
            .map(|table| Shard::of(snapshot, table).map_err(failure));
        Ok(Self { identity: snapshot.identity(), tables: tables.collect::<Result<_>>()? })
    }

    pub fn to_text(&self) -> Result<String> {
        Ok(format!("{RELEASE} {}", BASE64_STANDARD.encode(to_bytes(self)?)))
    }

    pub fn from_text(text: &str) -> Result<Self> {
        match text.split_once(' ') {
            Some((RELEASE, encoded)) => from_bytes(&BASE64_STANDARD.decode(encoded).map_err(failure)?),
            _ => {
                let theirs: String = text.chars().take_while(|c| *c != ' ').take(40).collect();
                Err(failure(format!("it runs {theirs:?}, and this is {RELEASE}; run the same release everywhere")))
            }
        }
    }
}
