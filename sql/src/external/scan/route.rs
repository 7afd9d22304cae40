//! Chooses what a query reads: all files, those that the skipping index leaves, or a covering index.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use furldb::plumbing::outside::{Candidate, Conditions, Obstacle, rank};
use furldb::{Filter, Query, Routing, Snapshot};

use super::skip::Prober;
use crate::external::Result;
use crate::external::files::Listing;
use crate::external::format::Encoding;
use crate::external::index::{Index, PART, of_parts};
use crate::external::read::Wanted;

/// Costs in the engine's unit, which is decoding one value: of opening a file, and of each of its bytes.
const PER_LOCAL_FILE: f64 = 100_000.0;
const PER_REMOTE_FILE: f64 = 5_000_000.0;
const PER_PARQUET_BYTE: f64 = 2.0;
const PER_TEXT_BYTE: f64 = 5.0;
const PER_COMPRESSED_BYTE: f64 = 50.0;

/// What a query needs of a table.
pub struct Demand<'a> {
    pub snapshot: &'a Snapshot,
    pub listing: &'a Listing,
    /// The files whose paths do not rule them out.
    pub files: Vec<usize>,
    /// Every row that the query wants passes this.
    pub filter: Filter,
    /// The columns that it needs from inside the files.
    pub stored: &'a Schema,
}

/// Where a query's rows come from.
pub struct Route {
    pub wanted: Vec<Wanted>,
    pub copy: Option<Arc<CopyRead>>,
    /// The lines of EXPLAIN.
    pub explanation: Vec<String>,
}

/// The rows that come from a covering index.
pub struct CopyRead {
    /// Its columns are the part and then the stored ones.
    pub query: Query,
    pub file_of_part: HashMap<u64, u32>,
}

fn in_full(files: impl IntoIterator<Item = usize>) -> Vec<Wanted> {
    files.into_iter().map(|file| Wanted { file, parts: None }).collect()
}

fn filter_of(conditions: &Conditions) -> Filter {
    match conditions {
        Conditions::All(parts) => Filter::all(parts.iter().map(filter_of)),
        Conditions::Any(parts) => Filter::any(parts.iter().map(filter_of)),
        Conditions::Column(condition) => condition.filter(),
    }
}

fn stale_note(stale: usize) -> String {
    if stale == 0 {
        String::new()
    } else {
        format!("; {stale} new or changed files are read in full until it is refreshed")
    }
}

impl Demand<'_> {
    /// Lets the engine's ranker choose.
    pub fn route(&self, routing: &Routing) -> Result<Route> {
        let table = &self.listing.table;
        let (mut offers, mut unused_entries) = (Vec::new(), Vec::new());
        if let Some(index) = Index::skipping(table)? {
            let mut prober = Prober::new(self.snapshot, &index);
            offers.extend(self.by_skipping(&mut prober)?);
            unused_entries.extend(prober.unused());
        }
        for index in &table.covering {
            offers.push((index.name.clone(), self.by_copy(&Index::covering(table, index)?)?));
        }
        let candidate = |(name, offer): &(String, Offer)| Candidate {
            name: name.clone(),
            cost: offer.as_ref().map(|&(cost, _)| cost).map_err(Obstacle::clone),
        };
        let raw_cost = self.files.iter().map(|&file| self.cost(file, 1.0)).sum();
        let ranking = rank(&offers.iter().map(candidate).collect::<Vec<_>>(), raw_cost, routing);
        let mut route = match ranking.chosen.map(|chosen| offers.swap_remove(chosen).1) {
            Some(Ok((_, route))) => route,
            _ => {
                let explanation = vec![format!("read {} files in full", self.files.len())];
                Route { wanted: in_full(self.files.iter().copied()), copy: None, explanation }
            }
        };
        if let ruled_out @ 1.. = self.listing.files.len() - self.files.len() {
            route
                .explanation
                .insert(0, format!("skip {ruled_out} of {} files by their paths", self.listing.files.len()));
        }
        route.explanation.extend(ranking.unused.iter().chain(&unused_entries).map(ToString::to_string));
        Ok(route)
    }

    fn cost(&self, file: usize, share: f64) -> f64 {
        let (table, file) = (&self.listing.table, &self.listing.files[file]);
        let per_byte = match table.format.encoding {
            Encoding::Parquet => {
                PER_PARQUET_BYTE * self.stored.fields().len() as f64 / table.schema.fields().len() as f64
            }
            _ if table.format.compression_of(&file.path) == FileCompressionType::UNCOMPRESSED => PER_TEXT_BYTE,
            _ => PER_COMPRESSED_BYTE,
        };
        (if table.location.is_remote() { PER_REMOTE_FILE } else { PER_LOCAL_FILE })
            + file.size as f64 * per_byte * share
    }

    fn by_skipping(&self, prober: &mut Prober) -> Result<Option<(String, Offer)>> {
        let Some(skipped) = prober.skip(self.listing, &self.files, &self.filter)? else { return Ok(None) };
        let name = Some(prober.used().join(", ")).filter(|used| !used.is_empty()).unwrap_or("skipping".into());
        if skipped.stale > 0 && skipped.stale == self.files.len() {
            return Ok(Some((name, Err(Obstacle::Stale))));
        }
        let cost =
            skipped.wanted.iter().zip(&skipped.shares).map(|(wanted, &share)| self.cost(wanted.file, share)).sum();
        let (read, all) = (skipped.wanted.len(), self.files.len());
        let explanation = vec![format!("read {read} of {all} files by index {name:?}{}", stale_note(skipped.stale))];
        Ok(Some((name, Ok((cost, Route { wanted: skipped.wanted, copy: None, explanation })))))
    }

    fn by_copy(&self, index: &Index) -> Result<Offer> {
        let (copy, needed) = (&index.stores[0], self.stored.fields().iter().map(|field| field.name().as_str()));
        if let Some(lacking) = needed.clone().find(|name| copy.columns.iter().all(|column| column.name != *name)) {
            return Ok(Err(Obstacle::LacksColumn(lacking.into())));
        }
        let indexed = index.compare(self.snapshot, self.listing)?;
        let stale = in_full(self.files.iter().copied().filter(|&file| indexed.parts[file].is_none()));
        if !stale.is_empty() && stale.len() == self.files.len() {
            return Ok(Err(Obstacle::Stale));
        }
        let parts_of =
            |&file: &usize| indexed.parts[file].clone().unwrap_or_default().map(move |part| (part, file as u32));
        let file_of_part: HashMap<_, _> = self.files.iter().flat_map(parts_of).collect();
        let query = Query::on(&copy.table)
            .filter(of_parts(file_of_part.keys().copied()))
            .filter(filter_of(&Conditions::of(&self.filter, &copy.columns)?))
            .select([PART].into_iter().chain(needed));
        let cost = self.snapshot.cost(&query)? + stale.iter().map(|wanted| self.cost(wanted.file, 1.0)).sum::<f64>();
        let held = self.files.len() - stale.len();
        let explanation =
            vec![format!("read index {:?} in place of {held} files{}", copy.label, stale_note(stale.len()))];
        Ok(Ok((cost, Route { wanted: stale, copy: Some(Arc::new(CopyRead { query, file_of_part })), explanation })))
    }
}

/// A route by one index with its cost, or why there is none.
type Offer = Result<(f64, Route), Obstacle>;
