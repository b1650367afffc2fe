//! The part of the fold that keeps what pools have said to a run.

use super::State;
use crate::{Cause, derives::*, types::*};

/// Why a pool keeps a step out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Archive, Freeze, Thaw)]
pub struct PoolWait {
    /// What it said.
    pub bar: Bar,
    /// When that ceases to hold, if time alone ends it.
    pub until: Option<Time>,
}

impl State {
    /// The pools that keep a step out.
    pub fn bars_of<'a>(
        &'a self,
        path: &StepPath,
    ) -> impl Iterator<Item = (&'a Label, &'a PoolWait)> + use<'a> {
        self.pool_waits.get(path).into_iter().flatten().map(|(pool, wait)| (pool, wait))
    }

    /// The open gates that pools have caused, each with its pool and what that said.
    pub(crate) fn gates_of_pools(&self) -> impl Iterator<Item = (u32, &Label, Bar)> {
        self.pool_gates.keys().filter_map(|number| match &self.gates[number].cause {
            Cause::Pool { pool, bar, .. } => Some((*number, pool, *bar)),
            _ => None,
        })
    }

    /// The steps that this pool keeps out or has opened a gate for, each with what it said.
    pub(crate) fn kept_out_by<'a>(&'a self, pool: &'a Label) -> impl Iterator<Item = (&'a StepPath, Bar)> {
        let waits = self
            .pool_waits
            .iter()
            .flat_map(|(path, waits)| waits.iter().map(move |(known, wait)| (path, known, wait.bar)));
        let gates = self.gates_of_pools().map(|(gate, known, bar)| (&self.gates[&gate].step, known, bar));
        waits.chain(gates).filter(move |(_, known, _)| *known == pool).map(|(path, _, bar)| (path, bar))
    }

    /// A step is in line for one pool at most, and only until some pool says something else.
    pub(super) fn await_pool(&mut self, path: &StepPath, pool: &Label, wait: PoolWait) {
        let mut waits = self.pool_waits.get(path).cloned().unwrap_or_default();
        waits.retain(|(other, wait)| other != pool && wait.bar != Bar::Busy);
        waits.push((pool.clone(), wait));
        self.pool_waits.insert_mut(path.clone(), waits);
    }

    pub(super) fn forget_pool_waits(&mut self, is_over: impl Fn(&Label, &PoolWait) -> bool) {
        for (path, waits) in self.pool_waits.clone().iter() {
            let left: Vec<_> = waits.iter().filter(|(pool, wait)| !is_over(pool, wait)).cloned().collect();
            if left.is_empty() {
                self.pool_waits.remove_mut(path);
            } else if left.len() < waits.len() {
                self.pool_waits.insert_mut(path.clone(), left);
            }
        }
    }
}
