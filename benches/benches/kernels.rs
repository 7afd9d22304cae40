//! The inner loops, on each instruction set that this processor has, and the block encodings that are built on them.
#![allow(missing_docs, reason = "criterion's macros make public items")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use furldb_benches::synthetic::scramble;
use furldb_codecs::dictionary::Interner;
use furldb_codecs::encoding::{self, Encoder};
use furldb_codecs::kernels::{self, Kernels};
use furldb_codecs::sketch::{BloomFilter, Hll};
use furldb_codecs::value::float_to_code;
use furldb_codecs::{BLOCK_ROWS, Mask};

fn block(code: impl Fn(u64) -> i64) -> Vec<i64> {
    (0..BLOCK_ROWS as u64).map(code).collect()
}

fn instruction_sets(criterion: &mut Criterion) {
    let values = block(|row| (scramble(row, 0) % (1 << 13)) as i64);
    let (half, mut packed, mut out) = (Mask::of(&values, |value| value % 2 == 0), Vec::new(), values.clone());
    kernels::pack(&values, 13, 0, &mut packed);
    for (rank, kernels) in Kernels::all().into_iter().enumerate() {
        let mut group = criterion.benchmark_group(format!("kernels/{}", ["portable", "avx2", "best"][rank]));
        group.throughput(Throughput::Elements(BLOCK_ROWS as u64));
        group.bench_function("unpack", |bencher| bencher.iter(|| kernels.unpack(black_box(&packed), 13, 0, &mut out)));
        group.bench_function("prefix_sum", |bencher| bencher.iter(|| kernels.prefix_sum(black_box(&mut out))));
        group.bench_function("between", |bencher| bencher.iter(|| kernels.between(black_box(&values), 100, 5_000)));
        group.bench_function("run_ends", |bencher| bencher.iter(|| kernels.run_ends(black_box(&values))));
        group.bench_function("compress", |bencher| bencher.iter(|| kernels.compress(black_box(&mut out), &half)));
        group.bench_function("expand", |bencher| bencher.iter(|| kernels.expand(black_box(&mut out), &half, 0)));
    }
}

fn encodings(criterion: &mut Criterion) {
    let shapes = [
        ("small integers", false, block(|row| (scramble(row, 0) % 500) as i64)),
        ("runs", false, block(|row| (scramble(row / 40, 0) % 10_000) as i64)),
        (
            "times in whole seconds",
            false,
            block(|row| (1_700_000_000 + row * 60 + scramble(row, 0) % 5) as i64 * 1_000_000),
        ),
        ("decimal floats", true, block(|row| float_to_code((scramble(row, 0) % 4_000) as f64 / 100.0))),
        ("long floats", true, block(|row| float_to_code((scramble(row, 0) as f64).sqrt()))),
    ];
    for (name, floats, codes) in shapes {
        let mut group = criterion.benchmark_group(format!("encodings/{name}"));
        group.throughput(Throughput::Elements(BLOCK_ROWS as u64));
        let (mut encoder, mut bytes, mut out) = (Encoder::new(floats, false), Vec::new(), codes.clone());
        let mut encode = |bytes: &mut Vec<u8>| {
            bytes.clear();
            encoder.encode(black_box(&codes), bytes).is_ok()
        };
        assert!(encode(&mut bytes));
        group.bench_function("encode", |bencher| bencher.iter(|| encode(&mut bytes)));
        group.bench_function("decode", |bencher| bencher.iter(|| encoding::decode(black_box(&bytes), None, &mut out)));
    }
}

fn strings(criterion: &mut Criterion) {
    let strings: Vec<_> = (0..100_000).map(|row| format!("/images/item-{}.html", scramble(row, 0) % 20_000)).collect();
    let mut group = criterion.benchmark_group("strings");
    group.throughput(Throughput::Elements(strings.len() as u64));
    group.bench_function("intern and sort", |bencher| {
        bencher.iter(|| {
            let mut interner = Interner::default();
            strings.iter().for_each(|string| _ = interner.intern(string.as_bytes()));
            interner.sorted()
        })
    });
    group.bench_function("HLL coupon", |bencher| {
        bencher.iter(|| strings.iter().map(|string| Hll::coupon(string.as_bytes())).max())
    });
    group.bench_function("bloom hash", |bencher| {
        bencher.iter(|| strings.iter().map(|string| BloomFilter::hash(string.as_bytes())).max())
    });
}

criterion_group!(benches, instruction_sets, encodings, strings);
criterion_main!(benches);
