//! A table's definition, as the manifest holds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::expr::Expr;
use super::{Shared, Stored};
use crate::catalog;
use crate::define::{filter, metric};
use crate::error::{Result, invalid};

stored_struct! {
    Schema for catalog::NumberedDef {
        def: Shared<Table>,
        column_ids: Vec<ColumnId>,
        sidecars: Vec<Sidecar>,
        next_id: u32,
        #[serde(default = "index_revision_of_format_1")]
        index_revision: u32,
        #[serde(default)]
        dropped_columns: Vec<String>,
    }
}

/// Format 1 does not say which segments have every index, so its segments are taken to be a revision behind.
fn index_revision_of_format_1() -> u32 {
    1
}

stored_struct! {
    Table for crate::define::TableDef {
        name: String,
        time: String,
        columns: Vec<Column>,
        order_by: Vec<String>,
        indexes: Vec<SkippingIndex>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        path_indexes: Vec<PathIndex>,
        rollups: Vec<Rollup>,
        covering_indexes: Vec<CoveringIndex>,
        retention: Option<Duration>,
        keep_raw: bool,
        accept_past: Option<Duration>,
        accept_future: Option<Duration>,
        event_key: Option<EventKey>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        add_columns: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        other_fields: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        series: Option<Vec<String>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        primary_key: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        max_bytes: Option<u64>,
    }
}

stored_struct! {
    Column for crate::define::ColumnDef {
        name: String,
        column_type: ColumnType,
        nullable: bool,
        hll_precision: Option<u8>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        default: Option<ColumnDefault>,
    }
}

stored_enum! {
    ColumnDefault for crate::define::ColumnDefault {
        Value(constant: Value),
        Now,
        RandomUuid,
    }
}

stored_enum! {
    ColumnType for furldb_codecs::ColumnType {
        Boolean,
        Int64,
        UInt64,
        Decimal { precision: u8, scale: u8 },
        Float64,
        String,
        Bytes,
        Timestamp,
        Json,
        Date,
        Uuid,
    }
}

stored_struct! {
    PathIndex for crate::define::PathIndex {
        column: String,
        path: Vec<String>,
        kind: IndexKind,
    }
}

stored_struct! {
    SkippingIndex for crate::define::SkippingIndex {
        column: String,
        kind: IndexKind,
    }
}

stored_struct! {
    CoveringIndex for crate::define::CoveringIndex {
        name: String,
        order_by: Vec<String>,
        include: Vec<String>,
    }
}

stored_struct! {
    EventKey for crate::define::EventKey {
        columns: Vec<String>,
        window: Duration,
    }
}

stored_struct! {
    Rollup for crate::define::Rollup {
        name: String,
        dimensions: Vec<String>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        computed: BTreeMap<String, Expr>,
        grain: Option<Grain>,
        zone: Option<String>,
        metrics: Vec<Metric>,
        filter: Option<Filter>,
        retention: Option<Duration>,
        comment: Option<String>,
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        renamed_columns: BTreeMap<String, String>,
    }
}

stored_enum! {
    Grain for furldb_codecs::calendar::Grain {
        Every(span: Duration),
        Day,
        Week,
        Month,
        Quarter,
        Year,
        Shifted { span: Duration, offset: Duration },
        Months { count: u32, first: u32, offset: i64 },
    }
}

stored_struct! {
    Metric for crate::define::Metric {
        function: Function,
        #[serde(rename = "column")]
        input: Option<Expr>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        others: Vec<Expr>,
        filter: Option<Filter>,
        name: Option<String>,
    }
}

stored_enum! {
    Function for metric::Function {
        Count,
        CountDistinct,
        Sum,
        DecimalSum,
        Avg,
        Min,
        Max,
        First,
        Last,
        Variance { sample: bool, root: bool },
        Quantile(quantile: f64),
        Hll { precision: Option<u8>, image: IsImage },
        Bloom { capacity: u64, rate: f64, reading: BloomReading },
        ArgMin,
        ArgMax,
        AnyValue,
        Histogram(bounds: Vec<f64>),
        Increase,
        Rate,
        TimeWeightedAvg,
        Row(edge: Edge),
    }
}

stored_enum! {
    Edge for furldb_merge::Edge {
        Earliest,
        Latest,
    }
}

stored_enum! {
    Measure for furldb_merge::Measure {
        Increase(of: ColumnType),
        Area(of: ColumnType),
    }
}

stored_enum! {
    BloomReading for metric::BloomReading {
        Bytes,
        Fill,
        MightContain(value: Value),
    }
}

stored_enum! {
    Node for filter::Node {
        Join { all: bool, parts: Vec<Filter> },
        Not(inner: Box<Filter>),
        Test(tested: Expr, test: Test),
        IsTrue(inner: Box<Filter>),
    }
}

stored_enum! {
    Test for filter::Test {
        IsNull,
        In(values: Vec<Value>),
        Above { value: Value, or_equal: bool },
        Below { value: Value, or_equal: bool },
        StartsWith(prefix: Value),
        Like { pattern: String, ignore_case: bool },
        Matches(expression: String),
    }
}

stored_enum! {
    Value for furldb_codecs::Value {
        Null,
        Boolean(truth: bool),
        Int64(number: i64),
        UInt64(number: u64),
        Decimal { units: i128, scale: u8 },
        Float64(number: f64),
        String(text: String),
        Bytes(bytes: Vec<u8>),
        Timestamp(micros: i64),
    }
}

stored_struct! {
    Sidecar for catalog::SidecarDef {
        id: SidecarId,
        name: String,
        buckets: Option<Buckets>,
        states: Vec<SidecarState>,
    }
}

stored_struct! {
    SidecarState for catalog::StateDef {
        state: State,
        #[serde(rename = "column")]
        input: Option<Expr>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        others: Vec<Expr>,
        filter: Option<Filter>,
    }
}

stored_enum! {
    State for furldb_merge::State {
        Count,
        Sum(of: ColumnType),
        Min(of: ColumnType),
        Max(of: ColumnType),
        Moments(of: ColumnType),
        First(of: ColumnType),
        Last(of: ColumnType),
        Hll(of: ColumnType, precision: u8),
        HllUnion(precision: u8),
        Bloom(of: ColumnType, capacity: u64, rate: f64),
        Quantiles(of: ColumnType),
        WideMin(scale: u8),
        WideMax(scale: u8),
        ArgMin(by: ColumnType, of: ColumnType),
        ArgMax(by: ColumnType, of: ColumnType),
        Histogram(of: ColumnType),
        TiedRows(edge: Edge),
        Trace(measure: Measure),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    node: Node,
    /// Format 1 has it. It is measured again, because the bytes may say anything.
    #[serde(default, rename = "depth", skip_serializing)]
    _depth: u64,
}

impl Stored for Filter {
    type Live = crate::define::Filter;

    fn store(live: &crate::define::Filter) -> Result<Self> {
        Ok(Self { node: Node::store(live.node())?, _depth: 0 })
    }

    fn load(self) -> Result<crate::define::Filter> {
        self.node.load().map(crate::define::Filter::measured)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Duration {
    secs: u64,
    nanos: u32,
}

impl Stored for Duration {
    type Live = std::time::Duration;

    fn store(live: &Self::Live) -> Result<Self> {
        Ok(Self { secs: live.as_secs(), nanos: live.subsec_nanos() })
    }

    fn load(self) -> Result<Self::Live> {
        if self.nanos >= 1_000_000_000 {
            invalid!("a duration has more than a second of nanoseconds");
        }
        Ok(Self::Live::new(self.secs, self.nanos))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct IndexKind {
    tag: u8,
    parameter: f64,
}

impl Stored for IndexKind {
    type Live = furldb_codecs::IndexKind;

    fn store(live: &Self::Live) -> Result<Self> {
        Ok(Self { tag: live.tag(), parameter: live.parameter() })
    }

    fn load(self) -> Result<Self::Live> {
        Ok(Self::Live::from_stored(self.tag, self.parameter)?)
    }
}

/// A grain, and the name and TZif rules of its zone.
#[derive(Serialize, Deserialize)]
struct Buckets(Grain, Option<(String, Vec<u8>)>);

impl Stored for Buckets {
    type Live = furldb_codecs::calendar::Buckets;

    fn store(live: &Self::Live) -> Result<Self> {
        let zone = live.zone_rules().map(|(name, tzif)| (name.into(), tzif.into()));
        Ok(Self(Grain::store(&live.grain())?, zone))
    }

    fn load(self) -> Result<Self::Live> {
        let Self(grain, zone) = self;
        Ok(Self::Live::with_rules(grain.load()?, zone)?)
    }
}

#[derive(Serialize, Deserialize)]
struct ColumnId(u32);

impl Stored for ColumnId {
    type Live = furldb_codecs::ColumnId;

    fn store(live: &Self::Live) -> Result<Self> {
        Ok(Self(live.0))
    }

    fn load(self) -> Result<Self::Live> {
        Ok(furldb_codecs::ColumnId(self.0))
    }
}

#[derive(Serialize, Deserialize)]
struct SidecarId(u32);

impl Stored for SidecarId {
    type Live = catalog::SidecarId;

    fn store(live: &Self::Live) -> Result<Self> {
        Ok(Self(live.0))
    }

    fn load(self) -> Result<Self::Live> {
        Ok(catalog::SidecarId(self.0))
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub(super) struct IsImage(bool);

impl Stored for IsImage {
    type Live = metric::HllImage;

    fn store(live: &Self::Live) -> Result<Self> {
        Ok(Self(*live != metric::HllImage::None))
    }

    fn load(self) -> Result<Self::Live> {
        Ok(if self.0 { metric::HllImage::DataSketches } else { metric::HllImage::None })
    }
}
