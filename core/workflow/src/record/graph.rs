//! Which step needs which: resolving names, and finding cycles.

use super::StepDefinition;
use recoup_common::text::fields::{Field, Fields};
use recoup_common::text::{Diagnostic, suggestion};
use std::collections::{BTreeSet, HashMap};

/// Fills in each step's `needs` and `foreach` from its table.
pub fn link(tables: &[Fields<'_>], steps: &mut [StepDefinition]) -> Result<(), Diagnostic> {
    let names: Vec<_> = steps.iter().map(|step| step.name.clone()).collect();
    let mut places = HashMap::new();
    for (place, (name, table)) in names.iter().zip(tables).enumerate() {
        if let Some(field) = places.insert(name.as_str(), place).and(table.get("name")) {
            return Err(field.error(&format!("two steps are named `{name}`"), "give each a name of its own"));
        }
    }
    let resolve = |field: Field<'_>| {
        let name = field.text()?;
        let unknown = || {
            field.error(
                &format!("this file has no step `{name}`"),
                &suggestion(&name, names.iter().map(String::as_str)),
            )
        };
        places.get(name.as_str()).copied().ok_or_else(unknown)
    };
    for (place, (step, table)) in steps.iter_mut().zip(tables).enumerate() {
        step.foreach = table.read("foreach", resolve)?;
        // The default holds beside `foreach` too, or a fan-out would slip past an approval above it.
        step.needs = match table.get("needs") {
            Some(_) => table.read_each("needs", resolve)?,
            None => place.checked_sub(1).into_iter().collect(),
        };
        if let Some(list) = step.foreach {
            step.needs.push(list);
        }
        step.needs.sort_unstable();
        step.needs.dedup();
    }
    let Some(cycle) = cycle(steps) else { return Ok(()) };
    let round: Vec<_> =
        cycle.iter().chain(cycle.first()).take(20).map(|place| names[*place].as_str()).collect();
    let message = format!("these steps wait for each other: {}", round.join(" → "));
    let help = "a step with no `needs` needs the step above it";
    let written =
        cycle.iter().find_map(|place| tables[*place].get("needs").or(tables[*place].get("foreach")));
    Err(written.map_or_else(|| tables[cycle[0]].error(&message, help), |field| field.error(&message, help)))
}

/// Which steps are ready, as others complete.
pub struct Frontier {
    unmet: Vec<usize>,
    dependants: Vec<Vec<usize>>,
}

impl Frontier {
    /// Also gives the steps that need nothing.
    pub fn new(needs: &[&[usize]]) -> (Self, Vec<usize>) {
        let mut dependants = vec![Vec::new(); needs.len()];
        for (place, needs) in needs.iter().enumerate() {
            for need in *needs {
                dependants[*need].push(place);
            }
        }
        let unmet: Vec<_> = needs.iter().map(|needs| needs.len()).collect();
        let ready = (0..needs.len()).filter(|place| unmet[*place] == 0).collect();
        (Self { unmet, dependants }, ready)
    }

    /// The steps that this one's completion makes ready.
    pub fn complete(&mut self, place: usize) -> Vec<usize> {
        let mut ready = self.dependants[place].clone();
        ready.retain(|dependant| {
            self.unmet[*dependant] -= 1;
            self.unmet[*dependant] == 0
        });
        ready
    }

    /// Takes a step's completion back.
    pub fn reopen(&mut self, place: usize) {
        for dependant in &self.dependants[place] {
            self.unmet[*dependant] += 1;
        }
    }

    /// Whether all that a step needs has completed.
    pub fn is_ready(&self, place: usize) -> bool {
        self.unmet[place] == 0
    }
}

fn cycle(steps: &[StepDefinition]) -> Option<Vec<usize>> {
    let (mut frontier, mut ready) =
        Frontier::new(&steps.iter().map(|step| step.needs.as_slice()).collect::<Vec<_>>());
    while let Some(place) = ready.pop() {
        ready.extend(frontier.complete(place));
    }
    // Each step that never became ready needs another such, so following them must come round.
    let stuck = |place: &usize| frontier.unmet[*place] > 0;
    let next = |place: &usize| steps[*place].needs.iter().copied().find(stuck);
    let start = std::iter::successors((0..steps.len()).find(stuck), next).nth(steps.len())?;
    let mut round = vec![start];
    round.extend(std::iter::successors(next(&start), next).take_while(|place| *place != start));
    let first = (0..round.len()).min_by_key(|at| round[*at])?;
    round.rotate_left(first);
    Some(round)
}

/// Whether `later` is the step `earlier`, or needs it through any chain of steps.
pub fn leads_to(steps: &[StepDefinition], earlier: usize, later: usize) -> bool {
    let mut seen = std::collections::HashSet::new();
    let mut next = vec![later];
    while let Some(place) = next.pop() {
        if place == earlier {
            return true;
        }
        next.extend(steps[place].needs.iter().filter(|need| seen.insert(**need)));
    }
    false
}

/// These steps, and all that need them through any chain of steps.
pub fn downstream(steps: &[StepDefinition], first: &[usize]) -> BTreeSet<usize> {
    let (frontier, _) = Frontier::new(&steps.iter().map(|step| step.needs.as_slice()).collect::<Vec<_>>());
    reach(first, |place| &frontier.dependants[place])
}

/// This step, and all that it needs through any chain of steps.
pub fn upstream(steps: &[StepDefinition], last: usize) -> BTreeSet<usize> {
    reach(&[last], |place| &steps[place].needs)
}

fn reach<'a>(from: &[usize], neighbours: impl Fn(usize) -> &'a [usize]) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    let mut next = from.to_vec();
    while let Some(place) = next.pop() {
        if reached.insert(place) {
            next.extend(neighbours(place));
        }
    }
    reached
}

/// Whether two steps go through the items of one list, or through results that were made from it item by item.
pub fn share_items(steps: &[StepDefinition], one: usize, other: usize) -> bool {
    let first_list =
        |place: usize| std::iter::successors(steps[place].foreach, |list| steps[*list].foreach).last();
    first_list(one).is_some() && first_list(one) == first_list(other)
}
