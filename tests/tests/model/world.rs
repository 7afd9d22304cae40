//! A database and its model, taken through the same steps.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use furldb::plumbing::StartedJob;
use furldb::{Database, Options, Table, Timestamp};
use tempfile::TempDir;

use crate::calendar::Era;
use crate::dice::Dice;
use crate::judge::{Judge, Tally};
use crate::question::Question;
use crate::table::{Model, TABLE};
use crate::writes::Draft;

/// How much a case writes and does.
#[derive(Clone, Copy)]
pub struct Scale {
    pub steps: usize,
    /// The size of its first commit.
    pub first_rows: usize,
    /// The greatest size of the others.
    pub most_rows: usize,
    pub least_rollups: i64,
}

pub struct World<'a> {
    pub dice: &'a Dice,
    pub era: Era,
    pub model: Model,
    pub tally: &'a mut Tally,
    pub scale: Scale,
    /// Whether the engine's own threads run jobs, at times that the model cannot know.
    pub has_threads: bool,
    pub has_little_memory: bool,
    /// A transaction that stays open while other things happen.
    pub draft: Option<Draft>,
    pub positions: BTreeSet<u64>,
    jobs: Vec<StartedJob>,
    earlier: Option<Judge>,
    database: Option<Database>,
    clock: Arc<AtomicI64>,
    folder: PathBuf,
    root: TempDir,
}

impl<'a> World<'a> {
    pub fn run(dice: &'a Dice, scale: Scale, tally: &'a mut Tally) {
        let (era, root) = (Era::random(dice), tempfile::tempdir().unwrap());
        let mut world = Self {
            dice,
            era,
            model: Model::random(dice, era, scale.least_rollups),
            tally,
            scale,
            has_threads: dice.one_in(8),
            has_little_memory: false,
            draft: None,
            positions: BTreeSet::new(),
            jobs: Vec::new(),
            earlier: None,
            database: None,
            clock: Arc::new(era.now.into()),
            folder: root.path().join("first"),
            root,
        };
        if scale.first_rows > 1000 {
            // The model compares keys row by row.
            world.model.key = None;
        }
        // Only a commit that stays in memory is large enough to be rolled up as it is flushed.
        world.open(scale.first_rows < 1 << 16 && !dice.one_in(3));
        world.declare();
        world.commit(scale.first_rows);
        for _ in 0..scale.steps {
            world.step();
            world.model.let_expire(world.era.now);
            world.question();
        }
        world.audit();
        if world.model.rows.len() < 50_000 {
            world.check();
        }
        if world.model.rows.len() > 50_000 {
            world.judge().ask(dice, &Question::of_many_groups(&world.model.scope(dice, world.era)), world.tally);
        }
        if world.model.rows.len() < 5_000 {
            world.recover_from_wrong_clock();
        }
        assert_eq!(world.database().stats().unwrap().last_failure.map(|error| error.to_string()), None);
    }

    pub fn database(&self) -> &Database {
        self.database.as_ref().unwrap()
    }

    pub fn table(&self) -> Table {
        self.database().table(TABLE).unwrap()
    }

    pub fn judge(&self) -> Judge {
        Judge::new(self.database().snapshot().unwrap(), self.model.clone(), self.era.now)
    }

    fn open(&mut self, has_little_memory: bool) {
        (self.draft, self.earlier, self.jobs) = (None, None, Vec::new());
        self.database.take().into_iter().for_each(|database| database.close().unwrap());
        let (clock, threads) = (self.clock.clone(), self.dice.pick(&[1, 3]));
        step!("open with {threads} threads, background {}, little memory {has_little_memory}", self.has_threads);
        let options = Options::default().threads(threads).background_merges(self.has_threads);
        let options = if has_little_memory { options.memory(1 << 20) } else { options };
        let options = options.clock(move || Timestamp::from_micros(clock.load(SeqCst)));
        self.database = Some(Database::open_with(&self.folder, options).unwrap());
        self.has_little_memory = has_little_memory;
    }

    fn declare(&mut self) {
        step!("declare at {:?}: {:?}", self.era, self.model.definition());
        self.database().declare(self.model.definition()).unwrap();
        self.model.let_expire(self.era.now);
    }

    fn step(&mut self) {
        let dice = self.dice;
        match dice.below(112) {
            0..20 => self.commit(self.some_rows()),
            20..24 => (0..9).for_each(|_| self.commit(1 + dice.below(12))),
            24..28 => self.start_or_finish_draft(),
            28..38 => self.delete(),
            38..54 => self.alter(),
            54..64 => self.move_clock(),
            64..74 => self.start_job(),
            74..82 => self.finish_job(),
            82..88 => self.merge(false),
            88..91 => self.merge(true),
            91..94 => self.open(dice.one_in(2)),
            94 => self.move_to_backup(),
            95 | 97 => self.leap(),
            96 if dice.one_in(3) => self.start_again(),
            100..106 => self.commit_with_positions(),
            106..111 => self.append_through_appender(),
            98 | 111 => self.stop_for_long(),
            _ => self.look_back(),
        }
    }

    fn question(&mut self) {
        let judge = self.judge();
        for _ in 0..2 {
            judge.ask(self.dice, &Question::random(&self.model.scope(self.dice, self.era), &self.model), self.tally);
        }
    }

    /// Reads all raw rows, and all of each rollup.
    pub fn audit(&mut self) {
        let judge = self.judge();
        judge.ask(self.dice, &Question::listing(&self.model.fields), self.tally);
        for rollup in &self.model.rollups {
            judge.ask(self.dice, &Question::all_of(rollup, rollup.wholly_sure_from()), self.tally);
        }
    }

    fn check(&mut self) {
        step!("check");
        let faults = self.database().check().unwrap().faults;
        assert!(faults.is_empty(), "{faults:?}");
        self.tally.count("checks", true);
    }

    /// Asks a snapshot that was taken some steps ago, and takes another.
    fn look_back(&mut self) {
        if let Some(judge) = self.earlier.replace(self.judge()) {
            step!("ask an earlier snapshot");
            judge.ask(self.dice, &Question::random(&judge.model.scope(self.dice, self.era), &judge.model), self.tally);
        }
    }

    fn move_clock(&mut self) {
        self.era.now += self.dice.between(-2 * self.era.unit, self.dice.pick(&[4, 4, 25]) * self.era.unit);
        self.set_clock(self.era.now);
        let confirms = self.dice.one_in(2);
        step!("set the clock to {}, confirmed {confirms}", Timestamp::from_micros(self.era.now));
        if confirms {
            self.database().confirm_clock().unwrap();
        }
    }

    pub fn set_clock(&self, now: i64) {
        self.clock.store(now, SeqCst);
    }

    pub fn discard_jobs(&mut self) {
        self.jobs.clear();
    }

    fn start_job(&mut self) {
        let job = self.database().start_job().unwrap();
        step!("start a job: {}", job.is_some());
        self.jobs.extend(job);
    }

    fn finish_job(&mut self) {
        if !self.jobs.is_empty() {
            let is_committed = self.jobs.remove(self.dice.below(self.jobs.len())).commit().unwrap();
            step!("commit a job: {is_committed}");
            self.tally.count("jobs committed late", is_committed);
            self.tally.count("jobs overtaken", !is_committed);
        }
    }

    /// Merges change neither what is kept nor which queries can be answered.
    fn merge(&mut self, compacts: bool) {
        step!("merge, compacting {compacts}");
        let before = self.judge();
        if compacts { self.database().compact() } else { self.database().wait_for_merges() }.unwrap();
        let after = self.judge();
        // A job of the engine's own may have started before the clock went back.
        if !self.has_threads {
            assert_eq!((before.raw_from, before.anything_from), (after.raw_from, after.anything_from));
            for _ in 0..8 {
                let question = Question::random(&self.model.scope(self.dice, self.era), &self.model);
                assert_eq!(before.refusal(&question), after.refusal(&question), "{question:?}");
            }
        }
        if self.jobs.is_empty() || compacts {
            let stats = self.table().stats().unwrap();
            assert!(stats.sidecars.iter().all(|sidecar| sidecar.coverage == 1.0), "{stats:?}");
            assert!(self.model.keep_raw || stats.raw.rows == 0, "{stats:?}");
            self.tally.count("purges", self.model.keep_raw && stats.raw.rows < self.model.rows.len() as u64);
        }
    }

    fn move_to_backup(&mut self) {
        step!("go on in a backup");
        self.folder = self.root.path().join(format!("backup {}", self.dice.bits()));
        self.database().backup(&self.folder).unwrap();
        self.open(self.has_little_memory);
        self.audit();
        self.tally.count("backups", true);
    }

    /// Drops the table, and gives its name to another.
    fn start_again(&mut self) {
        self.draft = None;
        self.database().drop_table(TABLE).unwrap();
        self.model = Model::random(self.dice, self.era, self.scale.least_rollups);
        self.declare();
    }
}
