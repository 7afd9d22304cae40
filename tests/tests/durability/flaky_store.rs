//! An object store in memory that fails, loses replies, and carries out requests long after they were given up.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use furldb::Archive;
use furldb::plumbing::ObjectStore;
use furldb_codecs::Bytes;

use crate::support::Gate;

type Objects = BTreeMap<String, Vec<u8>>;
type Request = Box<dyn FnOnce(&mut Objects) + Send>;

pub struct State {
    pub objects: Objects,
    /// The share of requests that go wrong.
    pub trouble: f64,
    pub is_down: bool,
    /// One that every request must pass.
    pub gate: Option<Gate>,
    random: Rng,
    delayed: Vec<Request>,
}

#[derive(Clone)]
pub struct FlakyStore(Arc<Mutex<State>>);

impl FlakyStore {
    pub fn new(seed: u64) -> Self {
        let random = Rng::with_seed(seed);
        let state =
            State { objects: Objects::new(), trouble: 0.0, is_down: false, gate: None, random, delayed: Vec::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn archive(&self) -> Archive {
        Archive::in_store("store", Arc::new(self.clone()))
    }

    /// A store with the same objects, and no trouble.
    pub fn calm_copy(&self) -> Self {
        let copy = Self::new(0);
        copy.state().objects = self.state().objects.clone();
        copy
    }

    fn serve<T>(&self, request: impl FnOnce(&mut Objects) -> T + Send + 'static) -> io::Result<T> {
        let gate = self.state().gate.clone();
        gate.inspect(Gate::pass);
        let State { objects, trouble, is_down, random, delayed, .. } = &mut *self.state();
        if *is_down {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        if !delayed.is_empty() && random.u8(..8) == 0 {
            delayed.swap_remove(random.usize(..delayed.len()))(objects);
        }
        if random.f64() >= *trouble {
            return Ok(request(objects));
        }
        match random.u8(..3) {
            0 => drop(request),
            1 => drop(request(objects)),
            _ => delayed.push(Box::new(|objects| drop(request(objects)))),
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl ObjectStore for FlakyStore {
    fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        let (name, bytes) = (name.to_owned(), (*bytes).as_ref().to_vec());
        self.serve(move |objects| {
            let is_new = !objects.contains_key(&name);
            objects.entry(name).or_insert(bytes);
            is_new
        })
    }

    fn read(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let name = name.to_owned();
        self.serve(move |objects| objects.get(&name).cloned())
    }

    fn has(&self, name: &str) -> io::Result<bool> {
        Ok(self.read(name)?.is_some())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.serve(|objects| objects.keys().cloned().collect())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let name = name.to_owned();
        self.serve(move |objects| drop(objects.remove(&name)))
    }
}
