//! Which steps and items of a file rest on which: what an approval revises, and what a decline or a rerun reaches.

use crate::items;
use crate::record::{Flow, graph};
use futures_util::{FutureExt, future::BoxFuture};
use recoup_ledger::{Checkpoint, Error};
use recoup_projector::{Digest, Reviewed, StepPath};
use std::collections::{BTreeMap, BTreeSet};

/// One file's steps, in one place of a run.
pub struct Lineage<'a> {
    pub run: Checkpoint,
    pub flow: &'a Flow,
    pub holder: Option<&'a StepPath>,
}

/// A fan-out's items, each under its place in the list that it first came from.
pub type Origins = BTreeMap<usize, StepPath>;

/// What an approval, or one item of it, is about.
#[derive(Default)]
pub struct About {
    pub work: Vec<Reviewed>,
    /// What the other fan-outs that it needs have made of its item, by their names.
    pub beside_the_item: BTreeMap<String, Option<Digest>>,
}

impl Lineage<'_> {
    fn path(&self, place: usize) -> Result<StepPath, Error> {
        Ok(StepPath::under(self.holder, &self.flow.steps[place].name)?)
    }

    /// A step, after the one that asks its `when`.
    fn with_condition(&self, place: usize, path: StepPath) -> Result<Vec<StepPath>, Error> {
        let step = &self.flow.steps[place];
        let is_whole = step.foreach.is_some() && path == self.path(place)?;
        let condition = step.when.as_ref().filter(|_| !is_whole).map(|_| StepPath::condition(path.name()));
        let condition = condition.map(|name| StepPath::under(path.parent().as_ref(), &name)).transpose()?;
        Ok(condition.into_iter().chain([path]).collect())
    }

    /// The items of a fan-out, once they are listed.
    pub fn origins(&self, place: usize) -> BoxFuture<'_, Result<Origins, Error>> {
        async move {
            let (state, step) = (self.run.state(), &self.flow.steps[place]);
            let Some(list) = step.foreach else { return Ok(Origins::new()) };
            let source = state.steps.get(&self.path(list)?).and_then(|source| source.artifact);
            let items =
                items::of(&self.run.artifact(source).await?, step.item_id.as_deref()).unwrap_or_default();
            let ids: Vec<_> = items.iter().map(|item| self.run.item_id(&item.id)).collect();
            let group = self.path(place)?;
            let paths = state
                .item_numbers(&group, &ids)
                .unwrap_or_default()
                .into_iter()
                .map(|number| group.item(number));
            if self.flow.steps[list].foreach.is_none() {
                return Ok(paths.enumerate().collect());
            }
            let earlier = self.origins(list).await?.into_iter().filter(|(_, item)| !state.is_left_out(item));
            Ok(earlier.map(|(origin, _)| origin).zip(paths).collect())
        }
        .boxed()
    }

    /// Whether a step needs something that was declined. A fan-out only does without the declined items of another.
    pub fn is_withheld(&self, place: usize) -> Result<bool, Error> {
        let state = self.run.state();
        for &need in &self.flow.steps[place].needs {
            let path = self.path(need)?;
            let is_by_item = graph::share_items(&self.flow.steps, need, place) && !state.is_withheld(&path);
            if state.holds_a_decline(&path) && !is_by_item {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The items of a fan-out whose counterparts, in the fan-outs that it needs, are declined or were never run.
    pub async fn withheld_items(&self, place: usize) -> Result<BTreeSet<StepPath>, Error> {
        let (state, steps) = (self.run.state(), &self.flow.steps);
        let mut withheld = BTreeSet::new();
        if !state.has_declines() {
            return Ok(withheld);
        }
        let own = self.origins(place).await?;
        for &need in steps[place].needs.iter().filter(|need| graph::share_items(steps, **need, place)) {
            let theirs = self.origins(need).await?;
            let is_lacking = |origin| theirs.get(origin).is_none_or(|item| state.holds_a_decline(item));
            withheld
                .extend(own.iter().filter(|(origin, _)| is_lacking(origin)).map(|(_, item)| item.clone()));
        }
        Ok(withheld)
    }

    /// The steps that an approval revises, and those between them and it. One with items has only their own.
    fn revised(&self, approval: usize) -> BTreeSet<usize> {
        let steps = &self.flow.steps;
        let before = graph::upstream(steps, approval);
        let mut revised = graph::downstream(steps, self.named(approval));
        revised.retain(|place| before.contains(place) && *place != approval);
        revised
            .retain(|place| steps[approval].foreach.is_none() || graph::share_items(steps, *place, approval));
        revised
    }

    fn named(&self, approval: usize) -> &[usize] {
        let step = &self.flow.steps[approval];
        step.revises.as_ref().unwrap_or(&step.needs)
    }

    /// What an approval without items is about.
    pub fn review(&self, approval: usize) -> Result<About, Error> {
        let paths = self.revised(approval).into_iter().map(|place| Ok((place, self.path(place)?)));
        let work = self.reviewed(approval, &paths.collect::<Result<_, Error>>()?)?;
        Ok(About { work, ..About::default() })
    }

    /// What each item of an approval is about.
    pub async fn reviews(&self, approval: usize) -> Result<BTreeMap<StepPath, About>, Error> {
        let mut revised = Vec::new();
        let with_items = |place: &&usize| graph::share_items(&self.flow.steps, **place, approval);
        let named: Vec<_> = self.named(approval).iter().filter(with_items).copied().collect();
        for &place in self.revised(approval).intersection(&graph::downstream(&self.flow.steps, &named)) {
            revised.push((place, self.origins(place).await?));
        }
        let step = &self.flow.steps[approval];
        let mut beside = Vec::new();
        for &need in step.needs.iter().filter(with_items).filter(|need| Some(**need) != step.foreach) {
            beside.push((&self.flow.steps[need].name, self.origins(need).await?));
        }
        let review = |(origin, item)| {
            let made = |(name, items): &(&String, Origins)| {
                Some(((*name).clone(), self.run.state().steps.get(items.get(&origin)?)?.artifact))
            };
            let paths =
                revised.iter().filter_map(|(place, items)| Some((*place, items.get(&origin)?.clone())));
            let work = self.reviewed(approval, &paths.collect())?;
            Ok((item, About { work, beside_the_item: beside.iter().filter_map(made).collect() }))
        };
        self.origins(approval).await?.into_iter().map(review).collect()
    }

    /// `paths` has the steps or items that go back, by their places in the file.
    fn reviewed(&self, approval: usize, paths: &BTreeMap<usize, StepPath>) -> Result<Vec<Reviewed>, Error> {
        let mut work = Vec::new();
        for (place, path) in paths {
            let mut users = Vec::new();
            for (user, step) in self.flow.steps.iter().enumerate() {
                if user != approval && step.needs.contains(place) {
                    let path = paths.get(&user).cloned().map_or_else(|| self.path(user), Ok)?;
                    users.extend(self.with_condition(user, path)?);
                }
            }
            // A `when` is asked again only if what it reads may change.
            let is_between = self.flow.steps[*place].needs.iter().any(|need| paths.contains_key(need));
            let steps =
                if is_between { self.with_condition(*place, path.clone())? } else { vec![path.clone()] };
            let own = |step: StepPath| Reviewed {
                users: if step == *path { users.clone() } else { Vec::new() },
                step,
            };
            work.extend(steps.into_iter().map(own));
        }
        Ok(work)
    }

    /// The steps that depend on the one at `place`. If only one of its items is meant, they are that item's counterparts.
    pub async fn dependants(&self, place: usize, item: Option<&StepPath>) -> Result<Vec<StepPath>, Error> {
        let origin = self.origins(place).await?.into_iter().find(|(_, path)| Some(path) == item);
        let mut dependants = Vec::new();
        for later in graph::downstream(&self.flow.steps, &[place]).into_iter().filter(|later| *later != place)
        {
            let path = match origin.as_ref().filter(|_| graph::share_items(&self.flow.steps, place, later)) {
                Some((origin, _)) => self.origins(later).await?.remove(origin),
                None => Some(self.path(later)?),
            };
            dependants
                .extend(path.map(|path| self.with_condition(later, path)).transpose()?.unwrap_or_default());
        }
        Ok(dependants)
    }
}
