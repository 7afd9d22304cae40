//! A bloom filter of each part, sized from its true number of distinct values.
//!
//! A Parquet file that has filters of its own gets one for all its parts: a key that is in several is stored once, and
//! the file's filters then tell the parts apart.
//!
//! A key's block follows from the top bits of its hash. So a filter is stored as `2^level` equal pieces, and a lookup
//! needs just one: that of the hash's top `level` bits. A piece's *slot* is `2^level` plus its place in the filter.
//! Rows are sorted by slot, and a lookup reads one slot of each level, however many keys the filters hold.
//!
//! A piece is its slot, big-endian, and then its blocks. Starting with the slot makes the pieces that are read together
//! neighbours in the engine's sorted dictionary too.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, UInt64Array};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType, UInt64Type,
};
use furldb::plumbing::outside::Condition;
use furldb::sketch::BloomKey;
use furldb::{BloomFilter, ColumnDef, ColumnType, Query, Snapshot, TableDef, Value, col};
use hashbrown::HashTable;

use super::{Builder, Entries, Kind, PART, Parts, part_numbers};
use crate::external::{Result, fail};

/// The most blocks of a piece. On disk only through the slots.
const PIECE_BLOCKS: usize = 32;
const MOST_LEVEL: u32 = (BloomFilter::MAX_BLOCKS / PIECE_BLOCKS).ilog2();
const SLOT_BYTES: usize = size_of::<u32>();
/// With more values than this, nearly every part says "maybe" to one of them.
const MOST_PROBES: usize = 1024;

pub struct Bloom {
    pub rate: f64,
}

/// The distinct hashes of a part, which are all that is needed to size its filter and to fill it.
struct Hashes {
    rate: f64,
    distinct: HashTable<u64>,
    batch: Vec<u64>,
}

fn slot_of(hash: u64, level: u32) -> u64 {
    1 << level | hash >> 32 >> (32 - level)
}

/// The hash that finds, in a piece, the block that `hash` finds in the whole filter.
fn within_piece(hash: u64, level: u32) -> u64 {
    hash >> 32 << 32 << level | u64::from(hash as u32)
}

/// Agrees with [`hash_all`].
fn hash_of(value: &Value) -> Option<u64> {
    Some(match value {
        Value::Boolean(value) => i64::from(*value).bloom_hash(),
        Value::Int64(value) | Value::Timestamp(value) => value.bloom_hash(),
        Value::UInt64(value) => value.bloom_hash(),
        Value::Decimal { units, .. } => (*units as i64).bloom_hash(),
        Value::Float64(value) => value.to_bits().bloom_hash(),
        Value::String(text) => text.bloom_hash(),
        Value::Bytes(bytes) => bytes.bloom_hash(),
        _ => return None,
    })
}

/// Adds the hash of each value that is not NULL.
fn hash_all(array: &dyn Array, out: &mut Vec<u64>) -> Result<()> {
    macro_rules! each {
        ($values:expr, $key:expr) => {
            out.extend($values.iter().flatten().map(|value| $key(value).bloom_hash()))
        };
    }
    match array.data_type() {
        DataType::Boolean => each!(array.as_boolean(), i64::from),
        DataType::Int64 => each!(array.as_primitive::<Int64Type>(), i64::from),
        DataType::Timestamp(..) => each!(array.as_primitive::<TimestampMicrosecondType>(), i64::from),
        DataType::UInt64 => each!(array.as_primitive::<UInt64Type>(), u64::from),
        DataType::Decimal128(..) => each!(array.as_primitive::<Decimal128Type>(), |units| units as i64),
        DataType::Float64 => each!(array.as_primitive::<Float64Type>(), f64::to_bits),
        DataType::Utf8 => each!(array.as_string::<i32>(), str::as_bytes),
        DataType::Binary => each!(array.as_binary::<i32>(), std::convert::identity),
        other => fail!("a bloom filter cannot hold values of type {other}"),
    }
    Ok(())
}

impl Kind for Bloom {
    fn define(&self, table: TableDef, _: &[ColumnDef]) -> TableDef {
        table
            .required_column("slot", ColumnType::UInt64)
            .required_column("piece", ColumnType::Bytes)
            .required_column("parts", ColumnType::UInt64)
            .order_by(["slot"])
    }

    fn is_bloom(&self) -> bool {
        true
    }

    fn builder(&self, _: &[ColumnDef]) -> Result<Box<dyn Builder>> {
        Ok(Box::new(Hashes { rate: self.rate, distinct: HashTable::new(), batch: Vec::new() }))
    }

    fn probe(&self, snapshot: &Snapshot, table: &str, condition: &Condition) -> Result<Option<Parts>> {
        let Some(values) = condition.values(MOST_PROBES).filter(|_| !condition.passes_null()) else { return Ok(None) };
        let levels = |hash| (0..=MOST_LEVEL).map(move |level| (slot_of(hash, level), within_piece(hash, level)));
        let mut probes: Vec<_> = values.iter().filter_map(hash_of).flat_map(levels).collect();
        probes.sort_unstable();
        // With an order, the engine decodes only the pieces that it returns.
        let query = Query::on(table).filter(col("slot").is_in(probes.iter().map(|&(slot, _)| slot))).order_by("slot");
        let mut parts = Parts::new();
        for batch in snapshot.query(&query.select([PART, "slot", "piece", "parts"]))?.batches() {
            let [slots, counts] = [1, 3].map(|column| batch.column(column).as_primitive::<UInt64Type>());
            let pieces = batch.column(2).as_binary::<i32>();
            for (row, part) in part_numbers(batch).enumerate() {
                let (slot, bits) = (slots.value(row), pieces.value(row).get(SLOT_BYTES..).unwrap_or_default());
                let from_slot = probes[probes.partition_point(|probe| probe.0 < slot)..].iter();
                if from_slot.take_while(|probe| probe.0 == slot).any(|&(_, hash)| BloomFilter::probe(bits, hash)) {
                    parts.insert_range(part..part + counts.value(row));
                }
            }
        }
        Ok(Some(parts))
    }
}

impl Builder for Hashes {
    fn add(&mut self, columns: &[ArrayRef], _: &mut Entries) -> Result<()> {
        hash_all(&columns[0], &mut self.batch)?;
        self.distinct.reserve(self.batch.len(), |&hash| hash);
        for hash in self.batch.drain(..) {
            self.distinct.entry(hash, |&other| other == hash, |&hash| hash).or_insert(hash);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Entries) -> Result<()> {
        if self.distinct.is_empty() {
            return Ok(());
        }
        let blocks = BloomFilter::blocks_for(self.distinct.len() as u64, self.rate)?;
        let count = blocks.div_ceil(PIECE_BLOCKS).next_power_of_two();
        let mut filter = BloomFilter::with_blocks(blocks.next_multiple_of(count))?;
        self.distinct.iter().for_each(|&hash| filter.insert_hash(hash));
        let (bits, slots) = (filter.as_bytes(), count as u32..2 * count as u32);
        let mut pieces = BinaryBuilder::with_capacity(count, bits.len() + count * SLOT_BYTES);
        for (slot, bits) in slots.clone().zip(bits.chunks(bits.len() / count)) {
            pieces.append_value([&slot.to_be_bytes()[..], bits].concat());
        }
        let slots = UInt64Array::from_iter_values(slots.map(u64::from));
        let parts = UInt64Array::from_value(out.parts.end - out.parts.start, count);
        out.append([
            ("slot", Arc::new(slots) as ArrayRef),
            ("piece", Arc::new(pieces.finish())),
            ("parts", Arc::new(parts)),
        ])
    }
}
