//! Tells whether one state of a database has grown out of another, so that a backup never takes a stale or second writer's.
//!
//! Each process that writes begins a *term* with a random token. Two copies of a database part ways in different terms,
//! so a token and a count of commits name one state.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::manifest::Manifest;

/// Older terms are forgotten.
const MOST_TERMS: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct History {
    /// How many restores lie behind it. A restored database takes over from the one that it came from.
    pub restores: u64,
    pub commits: u64,
    pub terms: Arc<Vec<Term>>,
    /// Whether it was written as a backup, and not since. Only such a state is ever overwritten.
    pub is_backup: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub token: u64,
    /// The commits before its first.
    pub after: u64,
}

/// Which state of which database a manifest is. It is stored in archives.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Standing {
    pub identity: u128,
    pub next_id: u64,
    pub restores: u64,
    commits: u64,
    /// `None` if nothing was committed since format 1.
    token: Option<u64>,
}

impl History {
    pub fn begin(&mut self, term: Term) {
        self.is_backup = false;
        let terms = Arc::make_mut(&mut self.terms);
        if terms.len() == MOST_TERMS {
            terms.remove(0);
        }
        terms.push(term);
    }
}

impl Manifest {
    pub(crate) fn standing(&self) -> Standing {
        let History { restores, commits, ref terms, .. } = self.history;
        let token = terms.last().map(|term| term.token);
        Standing { identity: self.identity, next_id: self.next_id, restores, commits, token }
    }

    /// Whether it is that state or a later one. A state from before all the terms that it remembers is taken to be.
    pub(crate) fn follows(&self, earlier: &Standing) -> bool {
        let History { restores, commits, ref terms, .. } = self.history;
        if self.identity != earlier.identity || restores < earlier.restores {
            return false;
        }
        let Some(token) = earlier.token else { return earlier.next_id <= self.next_id };
        match terms.iter().position(|term| term.token == token) {
            Some(at) => earlier.commits <= terms.get(at + 1).map_or(commits, |next| next.after),
            None => terms.len() == MOST_TERMS && earlier.commits <= terms[0].after,
        }
    }
}
