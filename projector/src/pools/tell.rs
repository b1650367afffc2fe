//! The pools' events in plain words.

use super::{PoolEvent, Pools};
use crate::display::{Line, gist};
use crate::types::*;

/// Tells one event of the pools, given how they stood before it. Also gives the pools that it is about.
pub fn tell(before: &Pools, event: &PoolEvent) -> Option<(Vec<Label>, Line)> {
    let of_pool =
        |pool: &Label, text: String| Some((vec![pool.clone()], Line { subject: pool.to_string(), text }));
    let of_claim = |id: &u64, text: String| {
        let Claim { run, step, pools, .. } = before.claim(*id)?;
        Some((pools.clone(), Line { subject: format!("{run} {step}"), text }))
    };
    match event {
        PoolEvent::Declared { pool, limits } => of_pool(pool, format!("declared with {limits}")),
        PoolEvent::Set { pool, limits, by, .. } => of_pool(pool, format!("set to {limits}, by {}", gist(by))),
        PoolEvent::Opened { pool, by: Some(by) } => of_pool(pool, format!("reopened by {}", gist(by))),
        PoolEvent::Opened { pool, by: None } => of_pool(pool, "reopened, since its probe got through".into()),
        PoolEvent::Closed { pool, wait, .. } => of_pool(pool, format!("closed for {wait}")),
        PoolEvent::Told { pool, run, gate } => of_pool(pool, format!("{run}:{gate} tells a person")),
        PoolEvent::Blocked { id, pool } => of_claim(id, format!("waits for {pool}")),
        PoolEvent::Admitted { id, need } => of_claim(id, format!("admitted, reserving {}", need.amount())),
        PoolEvent::Settled { id, amount, .. } => of_claim(id, format!("settled at {amount}")),
        PoolEvent::Left { id } => of_claim(id, "left without starting".into()),
        PoolEvent::Doubted { .. } => {
            let text = "some spending may be missing, so each cost limit counts as spent".into();
            Some((before.pools.keys().cloned().collect(), Line { subject: "all pools".into(), text }))
        }
        PoolEvent::Joined { .. } | PoolEvent::Started { .. } => None,
    }
}
