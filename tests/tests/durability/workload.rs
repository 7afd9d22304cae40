//! A seeded workload of commits, deletes, merges, backfills and expiry, and a model of what it leaves.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use furldb::{
    ColumnType, CoveringIndex, Database, Filter, Grain, Metric, Query, Result, Rollup, Routing, TableDef, Timestamp,
    Value, col,
};

use crate::disk::SimulatedDisk;
use crate::support::*;

const RETENTION_HOURS: i64 = 6;
const START: i64 = 1_000 * HOUR;

/// Each changes what the database shows in at most one commit.
#[derive(Clone, Debug)]
pub enum Step {
    Declare(&'static str),
    /// One transaction: events, the tickets of their ids in a keyed table, the next position, and maybe a delete.
    Commit(Vec<Event>, Option<Delete>),
    AddRollup,
    DropRollup,
    AddIndex,
    FillBallast,
    DropBallast,
    /// Moves the clock by an hour, and runs the jobs that are then due.
    PassHour,
    OneJob,
    Compact,
    Reopen,
}

#[derive(Clone, Copy, Debug)]
pub enum Delete {
    /// Takes whole groups of the rollups.
    Device(u8),
    /// Makes the rollups rebuild groups.
    RecentAbove(i64),
}

#[derive(Clone)]
pub struct Model {
    pub now: i64,
    names: BTreeSet<&'static str>,
    events: Vec<Event>,
    tickets: BTreeSet<i64>,
    commits: u64,
}

/// All that a user can see, by the name of what it is read from.
pub type View = BTreeMap<String, Vec<Vec<Value>>>;

/// Every kind of step comes once, between commits, and the seed gives their order and the rows.
pub fn steps(seed: u64, rounds: usize) -> Vec<Step> {
    let (mut random, mut steps) = (Rng::with_seed(seed), vec![Step::Declare("events"), Step::Declare("tickets")]);
    let (mut now, mut ids) = (START, 0..);
    for round in 0..rounds {
        let mut chores = vec![Step::PassHour, Step::PassHour, Step::OneJob, Step::Compact, Step::Reopen];
        chores.push(if round % 2 == 0 { Step::AddRollup } else { Step::DropRollup });
        chores.extend((round == 0).then_some(Step::AddIndex));
        random.shuffle(&mut chores);
        let (with_files, deleting) = (random.usize(..2), random.usize(..chores.len() - 1));
        for (at, chore) in chores.into_iter().enumerate() {
            if at == with_files {
                steps.extend([Step::Declare("ballast"), Step::FillBallast]);
            }
            let rows = random.usize(1..12);
            let event = |id| Event {
                id,
                seconds: now - random.i64(0..8 * HOUR),
                device: random.u8(..3),
                value: random.i64(0..100),
            };
            let events = ids.by_ref().take(rows).map(event).collect();
            let deletes = [Delete::Device(random.u8(..3)), Delete::RecentAbove(random.i64(30..90))];
            let delete = at.checked_sub(deleting).and_then(|at| deletes.get(at).copied());
            now += if matches!(chore, Step::PassHour) { HOUR } else { 0 };
            steps.extend([Step::Commit(events, delete), chore]);
            steps.extend((at == with_files + 4).then_some(Step::DropBallast));
        }
    }
    steps
}

/// The model before each step, and after the last.
pub fn models(steps: &[Step]) -> Vec<Model> {
    let (names, events, tickets) = Default::default();
    let mut models = vec![Model { now: START, names, events, tickets, commits: 0 }];
    steps.iter().for_each(|step| models.push(models[models.len() - 1].after(step)));
    models
}

/// Raw rows from this time on have not expired.
fn recent(now: i64) -> i64 {
    now - RETENTION_HOURS * HOUR
}

fn is_recent(now: i64) -> Filter {
    col("ts").ge(Timestamp::from_seconds(recent(now)))
}

/// Half of the events of a commit repeat a ticket.
fn ticket(event: &Event) -> i64 {
    event.id / 2
}

fn hourly_totals<'a>(events: impl Iterator<Item = &'a Event>) -> Vec<Vec<Value>> {
    let mut groups = BTreeMap::new();
    for event in events {
        let (count, sum, max) =
            groups.entry((event.device, event.seconds / HOUR * HOUR)).or_insert((0i64, 0, i64::MIN));
        (*count, *sum, *max) = (*count + 1, *sum + event.value, event.value.max(*max));
    }
    let row = |((device, hour), (count, sum, max)): ((u8, i64), (i64, i64, i64))| {
        vec![device_name(device).into(), Timestamp::from_seconds(hour).into(), count.into(), sum.into(), max.into()]
    };
    groups.into_iter().map(row).collect()
}

impl Model {
    fn after(&self, step: &Step) -> Self {
        let mut next = self.clone();
        match step {
            Step::Declare(name) => _ = next.names.insert(name),
            Step::Commit(events, delete) => {
                next.events.retain(|event| match *delete {
                    Some(Delete::Device(device)) => event.device != device,
                    Some(Delete::RecentAbove(value)) => event.seconds < recent(self.now) || event.value <= value,
                    None => true,
                });
                next.events.extend(events);
                next.tickets.extend(events.iter().map(ticket));
                next.commits += 1;
            }
            Step::AddRollup => _ = next.names.insert("halves"),
            Step::DropRollup => _ = next.names.remove("halves"),
            Step::AddIndex => _ = next.names.insert("by_id"),
            Step::FillBallast => _ = next.names.insert("ballast row"),
            Step::DropBallast => next.names.retain(|name| !name.starts_with("ballast")),
            Step::PassHour => next.now += HOUR,
            Step::OneJob | Step::Compact | Step::Reopen => {}
        }
        next
    }

    /// What a database in this state shows at the time `now`.
    pub fn view(&self, now: i64) -> View {
        let kept = || self.events.iter().filter(|event| event.seconds >= recent(now));
        let mut view = View::from([("position".into(), vec![vec![self.commits.into()]])]);
        for &name in self.names.iter().filter(|name| **name != "ballast row") {
            let rows = match name {
                "events" => kept().map(Event::values).collect(),
                "halves" => hourly_totals(kept()),
                "by_id" => kept().map(|event| vec![event.id.into(), event.value.into()]).collect(),
                "tickets" => vec![vec![(self.tickets.len() as i64).into()]],
                _ => vec![vec![i64::from(self.names.contains("ballast row")).into()]],
            };
            view.insert(name.into(), rows);
            view.extend((name == "events").then(|| ("hourly".into(), hourly_totals(self.events.iter()))));
        }
        view
    }
}

/// What `database` shows at the time `now`.
pub fn view(database: &Database, now: i64) -> Result<View> {
    let mut view = View::from([("position".into(), vec![vec![database.position("feed")?.unwrap_or(0).into()]])]);
    for table in database.tables()? {
        let sidecars = table.rollups.iter().map(|rollup| &rollup.name);
        for name in sidecars.chain(table.covering_indexes.iter().map(|index| &index.name)).chain([&table.name]) {
            let only = Query::on("events").routing(Routing::Only(name.clone()));
            let hourly = only.clone().group_by("device").bucket(Grain::HOUR).metrics(totals_metrics());
            let query = match name.as_str() {
                "events" => Query::on("events").routing(Routing::ForbidRollups).order_by("id"),
                "hourly" => hourly,
                "halves" => hourly.filter(is_recent(now)),
                "by_id" => only.select(["id", "value"]).order_by("id"),
                _ => Query::on(name).metric(Metric::count()),
            };
            view.insert(name.clone(), database.query(&query)?.values());
        }
    }
    Ok(view)
}

/// A database that steps are taken on.
pub struct Driver {
    pub disk: SimulatedDisk,
    clock: Clock,
    database: Option<Database>,
}

impl Driver {
    /// The database is opened by the first step.
    pub fn new(disk: SimulatedDisk, now: i64) -> Self {
        Self { disk, clock: Clock::at(now), database: None }
    }

    pub fn database(&mut self) -> Result<Database> {
        let database = self.database.take().map_or_else(|| self.clock.open(&self.disk), Ok)?;
        Ok(self.database.insert(database).clone())
    }

    pub fn is_open(&self) -> bool {
        self.database.is_some()
    }

    pub fn close(&mut self) -> Result<()> {
        self.database.take().map_or(Ok(()), Database::close)
    }

    /// Takes the step that follows the state `model`.
    pub fn take(&mut self, step: &Step, model: &Model) -> Result<()> {
        self.clock.set(model.after(step).now);
        if let Step::Reopen = step {
            return self.close().and_then(|()| self.database().map(drop));
        }
        let database = self.database()?;
        match step {
            Step::Declare("events") => {
                database.declare(events_table().bloom("id").retention(hours(RETENTION_HOURS as u64))).map(drop)
            }
            Step::Declare("tickets") => {
                let table = TableDef::new("tickets", "ts").column("ticket", ColumnType::Int64);
                database.declare(table.event_key(["ticket"], hours(1_000))).map(drop)
            }
            Step::Declare(_) => database.declare(ballast_table()).map(drop),
            Step::Commit(events, delete) => {
                let mut transaction = transaction_of(&database, events.iter().copied())?;
                for event in events {
                    let time = Timestamp::from_seconds(event.seconds);
                    transaction.insert_values("tickets", &[time.into(), ticket(event).into()])?;
                }
                let filter = delete.map(|delete| match delete {
                    Delete::Device(device) => col("device").eq(device_name(device)),
                    Delete::RecentAbove(value) => col("value").gt(value).and(is_recent(model.now)),
                });
                filter.into_iter().try_for_each(|filter| transaction.delete("events", filter))?;
                transaction.add_positions("feed", model.commits..model.commits + 1)?;
                transaction.commit().map(drop)
            }
            Step::AddRollup => {
                let rollup = Rollup::new("halves").by(["device"]).every(Grain::Every(hours(1) / 2));
                let metrics = [Metric::approx_distinct("id"), Metric::variance("value")];
                database.table("events")?.add_rollup(rollup.metrics(totals_metrics()).metrics(metrics))
            }
            Step::DropRollup => database.table("events")?.drop_rollup("halves"),
            Step::AddIndex => {
                database.table("events")?.add_covering_index(CoveringIndex::new("by_id", ["id"]).include(["value"]))
            }
            Step::FillBallast => commit_ballast(&database).map(drop),
            Step::DropBallast => database.drop_table("ballast"),
            Step::PassHour => database.wait_for_merges(),
            Step::OneJob => database.start_job()?.map_or(Ok(()), |job| job.commit().map(drop)),
            Step::Compact => database.compact(),
            Step::Reopen => Ok(()),
        }
    }
}

/// Opens the database on `disk`, and says which of `allowed` it shows. Fails if it shows none, is not sound, or has
/// files that it does not use.
pub fn recover(disk: &SimulatedDisk, allowed: &[View], now: i64) -> Result<usize, String> {
    let inspect = || {
        let database = Clock::at(now).open(disk)?;
        let (seen, report, stats) = (view(&database, now)?, database.check()?, database.stats()?);
        let sources = stats.tables.iter().flat_map(|table| table.sidecars.iter().chain([&table.raw]));
        let used: Vec<_> = sources.flat_map(|source| &source.segments).map(|at| format!("{:08x}.seg", at.id)).collect();
        let stray = names(disk).into_iter().find(|name| name.contains(".seg") && !used.contains(name));
        Result::<_>::Ok(match (allowed.iter().position(|view| *view == seen), stray) {
            _ if !report.is_sound() => Err(report.to_string()),
            (_, Some(stray)) => Err(format!("{stray} is left over")),
            (found, None) => found.ok_or_else(|| format!("it shows {seen:?}, which is none of {allowed:?}")),
        })
    };
    inspect().map_err(|error| error.to_string())?
}
