//! Reading pools, and finding the steps that a cost limit could not hold.

use super::{StepBody, StepDefinition};
use recoup_common::text::fields::{Field, Fields};
use recoup_common::text::{Diagnostic, parse_period, parse_rate};
use recoup_engines::cards::Cards;
use recoup_projector::{Budget, Engine, Label, PoolLimits, Terms};
use std::collections::BTreeMap;

/// The limits that the top file puts on all its steps, and the pools that it declares.
#[derive(Default)]
pub struct Sharing {
    pub declared: BTreeMap<Label, PoolLimits>,
    pub pools: Vec<Label>,
    has_a_cost_limit: bool,
}

impl Sharing {
    pub fn read(top: &Fields<'_>, budget: &Budget) -> Result<Self, Diagnostic> {
        let mut declared = BTreeMap::new();
        for field in top.read("pool", Field::entries)?.unwrap_or_default() {
            let name = field.name().parse().map_err(|error| field.error(&format!("{error}"), ""))?;
            declared.insert(name, limits(field)?);
        }
        let pools = top.read("budget", |budget| budget.fields()?.read_each("pools", Field::named))?;
        Ok(Self { declared, pools: pools.unwrap_or_default(), has_a_cost_limit: budget.cost.is_some() })
    }

    /// Refuses a step under a cost limit that can reach an engine which gives no cost.
    pub fn check_prices(
        &self,
        step: &StepDefinition,
        fields: &Fields<'_>,
        cards: Option<&Cards>,
    ) -> Result<(), Diagnostic> {
        let (StepBody::Engine(job), Some(cards), Some(field)) = (&step.action, cards, fields.get("engine"))
        else {
            return Ok(());
        };
        let engines: Vec<Engine> = job.engines.iter().filter_map(|engine| engine.parse().ok()).collect();
        let known =
            cards.engines.iter().map(|(engine, entry)| (engine.clone(), entry.card.clone())).collect();
        for (engine, _) in Terms::reachable(&engines, &known) {
            let own = engine.pool();
            let mut pools =
                self.pools.iter().chain(&step.pools).chain([&own]).filter_map(|pool| self.declared.get(pool));
            if let Some((fault, remedy)) = cards.engines[&engine].lacks_a_price(&engine)
                && (self.has_a_cost_limit || pools.any(|pool| pool.cost.is_some()))
            {
                return Err(field.error(&fault, &remedy));
            }
        }
        Ok(())
    }
}

fn limits(table: Field<'_>) -> Result<PoolLimits, Diagnostic> {
    let fields = table.fields()?;
    let limits = PoolLimits {
        cost: fields.read("cost", Field::amount)?,
        per: fields
            .read("per", |field| parse_period(&field.choice()?).map_err(|why| field.error(&why, "")))?,
        concurrency: fields.read("concurrency", Field::count)?,
        rate: fields.read("rate", |field| parse_rate(&field.text()?).map_err(|why| field.error(&why, "")))?,
    };
    if let Some(per) = fields.get("per").filter(|_| limits.cost.is_none()) {
        return Err(per.error("this pool has no `cost`", "`per` is the period of a cost limit"));
    } else if limits == PoolLimits::default() {
        return Err(table.error("this pool has no limit", "give it a `cost`, a `concurrency` or a `rate`"));
    }
    Ok(limits)
}
