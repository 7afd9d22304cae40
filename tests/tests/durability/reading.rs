//! What opening and following a database reads and maps.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use furldb::{Access, Database, Routing};

use crate::disk::{Call, Fate, SimulatedDisk};
use crate::support::*;

/// Counts the reads of the files that `is_counted` accepts.
fn count_reads(disk: &SimulatedDisk, is_counted: fn(&std::path::Path) -> bool) -> Arc<AtomicUsize> {
    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    disk.set_hook(move |_, call, path| {
        counted.fetch_add(usize::from(call == Call::Read && is_counted(path)), SeqCst);
        Fate::Proceed
    });
    reads
}

#[test]
fn a_writer_maps_only_the_segments_that_it_reads() {
    let disk = SimulatedDisk::default();
    let database = open_with_files(&disk);
    (0..5).for_each(|id| _ = commit(&database, id..id + 1).unwrap());
    drop(database);
    let maps = count_reads(&disk, is_segment);
    let database = open(&disk);
    assert_eq!(maps.load(SeqCst), 0);
    (0..2).for_each(|_| assert_eq!(totals(&database, Routing::Cheapest).unwrap(), totals_of(0..5)));
    database.drop_table("ballast").unwrap();
    assert_eq!(maps.load(SeqCst), 5);
}

#[test]
fn a_reader_reads_on_from_where_it_was() {
    let disk = SimulatedDisk::default();
    let writer = open_with_files(&disk);
    let reader = Database::open_with(FOLDER, Clock::default().options(&disk).access(Access::ReadOnly)).unwrap();
    // Only a replay from the start reads the copy.
    let replays = count_reads(&disk, |path| path.ends_with(COPY));
    for id in 0..20 {
        commit(&writer, id..id + 1).unwrap();
        writer.wait_for_merges().unwrap();
        assert_eq!(totals(&reader, Routing::Cheapest).unwrap(), totals_of(0..=id));
    }
    assert_eq!(replays.load(SeqCst), 0);
    writer.compact().and_then(|()| commit(&writer, 20..21)).unwrap();
    assert_holds(&reader, 0..21);
}
