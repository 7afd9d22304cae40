//! Inputs that come only once, and may never end.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use furldb_read::Pieces;

use super::*;

const SOON: Duration = Duration::from_millis(10);

/// One line without end. It gives up well past the limit, so that a failure does not fill the disk.
struct Endless(Arc<AtomicUsize>);

impl Read for Endless {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        buffer.fill(b'a');
        Ok(if self.0.fetch_add(buffer.len(), Relaxed) < 200 << 20 { buffer.len() } else { 0 })
    }
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let options = Options::default();
    let ways: [&dyn Fn(Input) -> Result<()>; 2] =
        [&|input| load_inputs(&mut [input], None, "", &Rejects::default()).map(drop), &|input| {
            Pieces::new(&input, None, Duration::from_secs(60), &options)?.try_for_each(|piece| piece.map(drop))
        }];
    for way in ways {
        let given = Arc::new(AtomicUsize::new(0));
        let error = way(Input::stream("f", b"ts,k\n0,".chain(Endless(given.clone())))).unwrap_err().to_string();
        assert!(error.starts_with("f line 2: the row is longer than 64 MiB"), "{error}");
        assert!(given.load(Relaxed) < 90 << 20, "{given:?}");
    }
}

#[test]
fn pieces_have_the_whole_records_that_have_arrived() {
    let (source, mut writer) = std::io::pipe().unwrap();
    let options = Options::default();
    writer.write_all(b"k;ts\na;0\n\"b\n").unwrap();
    let mut pieces = Pieces::new(&Input::stream("f", source), None, SOON, &options).unwrap();
    let mut next = || load_inputs(&mut [pieces.next().unwrap()?], table(), "", &Rejects::default());
    assert_eq!(next().unwrap().rows, ["1970-01-01T00:00:00Z,a"]);
    writer.write_all(b"c\";0\n").unwrap();
    assert_eq!(next().unwrap().rows, ["1970-01-01T00:00:00Z,\"b\nc\""]);
    writer.write_all(b"d;soon").unwrap();
    drop(writer);
    assert!(next().unwrap_err().to_string().starts_with("f line 5, column \"ts\""));
    assert!(pieces.next().is_none());
}
