//! A file system in memory that knows what has been synced, of contents and of names, and that can fail or lose power.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::SystemTime;

use fastrand::Rng;
use furldb::plumbing::{FileSystem, FileVersion, WritableFile};

/// Far smaller than a real sector, so that short records are torn too.
const SECTOR: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read,
    Lock,
    Create,
    Write,
    Truncate,
    Rename,
    Remove,
    Sync,
    SyncFolder,
}

/// What is to become of a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Proceed,
    /// A write gets half way. A sync forgets what it had to write, as Linux does.
    Fail,
    /// A sync reports success and does nothing.
    Skip,
}

type Hook = Arc<dyn Fn(&SimulatedDisk, Call, &Path) -> Fate + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Folder,
    File(usize),
}

#[derive(Clone, Default)]
struct File {
    cached: Arc<Vec<u8>>,
    durable: Arc<Vec<u8>>,
    /// The next sync writes the bytes from here on.
    dirty_from: usize,
}

/// Names that come or go in one step.
type Renaming = Vec<(PathBuf, Option<Node>)>;

#[derive(Clone, Default)]
struct State {
    files: Vec<File>,
    names: BTreeMap<PathBuf, Node>,
    durable_names: BTreeMap<PathBuf, Node>,
    unsynced_names: Vec<Renaming>,
    locks: BTreeSet<PathBuf>,
    capacity: Option<usize>,
    hook: Option<Hook>,
}

#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

fn rename(names: &mut BTreeMap<PathBuf, Node>, renaming: &Renaming) {
    for (path, node) in renaming {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl File {
    fn of(bytes: Arc<Vec<u8>>) -> Self {
        Self { dirty_from: bytes.len(), cached: bytes.clone(), durable: bytes }
    }

    /// Each unsynced sector has arrived or not, in any order, and so has the length.
    fn after_power_cut(&self, random: &mut Rng) -> Self {
        let (old, new) = (self.durable.len(), self.cached.len());
        if self.dirty_from == new && old == new {
            return Self::of(self.durable.clone());
        }
        let mut bytes = self.durable.to_vec();
        bytes.resize([old, new, new, random.usize(old.min(new)..=old.max(new))][random.usize(..4)], 0);
        let (arrived, end) = ([0.0, 0.5, 0.9, 1.0, 1.0][random.usize(..5)], new.min(bytes.len()));
        for start in (self.dirty_from..end).step_by(SECTOR).filter(|_| random.f32() < arrived) {
            let sector = start..end.min(start + SECTOR);
            bytes[sector.clone()].copy_from_slice(&self.cached[sector]);
        }
        Self::of(Arc::new(bytes))
    }
}

impl State {
    fn file(&self, path: &Path) -> io::Result<usize> {
        if let Some(&Node::File(file)) = self.names.get(path) { Ok(file) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn check_folder(&self, path: &Path) -> io::Result<()> {
        let is_there = path.parent().is_none() || self.names.get(path) == Some(&Node::Folder);
        if is_there { Ok(()) } else { Err(ErrorKind::NotFound.into()) }
    }

    fn change(&mut self, renaming: Renaming) -> io::Result<()> {
        self.check_folder(renaming[0].0.parent().unwrap())?;
        rename(&mut self.names, &renaming);
        self.unsynced_names.push(renaming);
        Ok(())
    }

    fn open(&mut self, path: &Path) -> io::Result<usize> {
        self.file(path).or_else(|_| {
            self.change(vec![(path.into(), Some(Node::File(self.files.len())))])?;
            self.files.push(File::default());
            Ok(self.files.len() - 1)
        })
    }

    fn used(&self) -> usize {
        self.names.keys().filter_map(|path| self.file(path).ok()).map(|file| self.files[file].cached.len()).sum()
    }
}

impl SimulatedDisk {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Asks `hook` before each call. It may look at the disk, block or panic.
    pub fn set_hook(&self, hook: impl Fn(&Self, Call, &Path) -> Fate + Send + Sync + 'static) {
        self.state().hook = Some(Arc::new(hook));
    }

    pub fn clear_hook(&self) {
        self.state().hook = None;
    }

    /// Leaves this many bytes free.
    pub fn set_free_bytes(&self, bytes: usize) {
        let mut state = self.state();
        state.capacity = Some(state.used() + bytes);
    }

    pub fn used_bytes(&self) -> usize {
        self.state().used()
    }

    /// A copy, as the next process would find it if this one were killed now. What was not synced still is not.
    pub fn after_kill(&self) -> Self {
        Self(Arc::new(Mutex::new(State { locks: BTreeSet::new(), hook: None, ..self.state().clone() })))
    }

    /// A copy, as it might be if the power failed now. Any of the unsynced changes of names have arrived.
    pub fn after_power_cut(&self, random: &mut Rng) -> Self {
        let state = self.state();
        let (mut names, arrived) = (state.durable_names.clone(), [0.0, 0.5, 0.5, 1.0][random.usize(..4)]);
        state.unsynced_names.iter().filter(|_| random.f32() < arrived).for_each(|step| rename(&mut names, step));
        let mut after = State::default();
        for (path, node) in names {
            if after.check_folder(path.parent().unwrap()).is_ok() {
                let copy = if let Node::File(file) = node {
                    after.files.push(state.files[file].after_power_cut(random));
                    Node::File(after.files.len() - 1)
                } else {
                    node
                };
                after.names.insert(path, copy);
            }
        }
        after.durable_names = after.names.clone();
        Self(Arc::new(Mutex::new(after)))
    }

    /// Gives a file these contents, durably. Those who have it mapped keep the old ones.
    pub fn put(&self, path: &Path, bytes: Vec<u8>) {
        let mut state = self.state();
        let file = state.open(path).unwrap();
        state.files[file] = File::of(Arc::new(bytes));
    }

    fn fate(&self, call: Call, path: &Path) -> Fate {
        let hook = self.state().hook.clone();
        hook.map_or(Fate::Proceed, |hook| hook(self, call, path))
    }

    fn enter(&self, call: Call, path: &Path) -> io::Result<MutexGuard<'_, State>> {
        if self.fate(call, path) == Fate::Fail { Err(failure()) } else { Ok(self.state()) }
    }

    fn contents(&self, path: &Path) -> io::Result<Arc<Vec<u8>>> {
        let state = self.enter(Call::Read, path)?;
        Ok(state.files[state.file(path)?].cached.clone())
    }
}

fn failure() -> io::Error {
    io::Error::other("simulated failure")
}

struct Lock(SimulatedDisk, PathBuf);

impl Drop for Lock {
    fn drop(&mut self) {
        self.0.state().locks.remove(&self.1);
    }
}

impl FileSystem for SimulatedDisk {
    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut state = self.enter(Call::Create, path)?;
        if state.names.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        state.change(vec![(path.into(), Some(Node::Folder))])
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let state = self.enter(Call::Read, folder)?;
        state.check_folder(folder)?;
        let inside = state.names.keys().filter(|path| path.parent() == Some(folder));
        Ok(inside.map(|path| path.file_name().unwrap().to_string_lossy().into()).collect())
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let fate = self.fate(Call::SyncFolder, folder);
        if fate == Fate::Proceed {
            let State { unsynced_names, durable_names, .. } = &mut *self.state();
            let synced = unsynced_names.extract_if(.., |step| step[0].0.parent() == Some(folder));
            synced.for_each(|step| rename(durable_names, &step));
        }
        if fate == Fate::Fail { Err(failure()) } else { Ok(()) }
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let mut state = self.enter(Call::Lock, path)?;
        state.open(path)?;
        if !state.locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock(self.clone(), path.into())))
    }

    fn append(&self, path: &Path) -> io::Result<Box<dyn WritableFile>> {
        let file = self.enter(Call::Create, path)?.open(path)?;
        Ok(Box::new(OpenFile { disk: self.clone(), path: path.into(), file }))
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.contents(path)?.to_vec())
    }

    fn map(&self, path: &Path) -> io::Result<Arc<dyn AsRef<[u8]> + Send + Sync>> {
        Ok(self.contents(path)?)
    }

    fn version(&self, path: &Path) -> io::Result<FileVersion> {
        let state = self.enter(Call::Read, path)?;
        let file = state.file(path)?;
        let len = state.files[file].cached.len() as u64;
        Ok(FileVersion { len, identity: file as u64, modified: SystemTime::UNIX_EPOCH })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.enter(Call::Rename, to)?;
        let file = state.file(from)?;
        state.change(vec![(to.into(), Some(Node::File(file))), (from.into(), None)])
    }

    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut state = self.enter(Call::Create, to)?;
        let file = state.file(from)?;
        state.change(vec![(to.into(), Some(Node::File(file)))])
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut state = self.enter(Call::Remove, path)?;
        state.file(path)?;
        state.change(vec![(path.into(), None)])
    }
}

struct OpenFile {
    disk: SimulatedDisk,
    path: PathBuf,
    file: usize,
}

impl Write for OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let fails = self.disk.fate(Call::Write, &self.path) == Fate::Fail;
        let mut state = self.disk.state();
        let room = state.capacity.map_or(usize::MAX, |capacity| capacity.saturating_sub(state.used()));
        let len = if fails { bytes.len() / 2 } else { bytes.len() }.min(room);
        Arc::make_mut(&mut state.files[self.file].cached).extend_from_slice(&bytes[..len]);
        match len {
            _ if fails => Err(failure()),
            0 if room == 0 => Err(ErrorKind::StorageFull.into()),
            len => Ok(len),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl WritableFile for OpenFile {
    fn sync(&mut self) -> io::Result<()> {
        let fate = self.disk.fate(Call::Sync, &self.path);
        let File { cached, durable, dirty_from } = &mut self.disk.state().files[self.file];
        if fate == Fate::Proceed {
            Arc::make_mut(durable).resize(*dirty_from, 0);
            Arc::make_mut(durable).extend_from_slice(&cached[*dirty_from..]);
        }
        if fate != Fate::Skip {
            *dirty_from = cached.len();
        }
        if fate == Fate::Fail { Err(failure()) } else { Ok(()) }
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        let file = &mut self.disk.enter(Call::Truncate, &self.path)?.files[self.file];
        Arc::make_mut(&mut file.cached).resize(len as usize, 0);
        file.dirty_from = file.dirty_from.min(len as usize);
        Ok(())
    }
}
