//! Which data and instructions reach a step.

use super::{State, StepState, UndoState};
use crate::types::*;
use std::collections::BTreeMap;

/// What people have given to a step, and to the steps that hold it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ScopeState<'a> {
    /// The run's inputs and the provided values, by [`variable`]. The latest value wins.
    pub data: BTreeMap<String, &'a Datum>,
    /// Instructions, oldest first.
    pub instructions: Vec<&'a str>,
    /// The consumed responses with their gates, oldest first.
    pub answers: Vec<(u32, &'a Answer)>,
}

impl State {
    /// What is in scope for a step.
    pub fn scope(&self, path: &StepPath) -> ScopeState<'_> {
        self.scope_from(self.answers_of(self.and_holders(path)))
    }

    /// What was in scope for a piece of work when it was done.
    pub fn scope_of(&self, work: &UndoState) -> ScopeState<'_> {
        let mut answers = self.answers_of(self.and_holders(&work.step));
        answers.retain(|(gate, _)| *gate <= work.gates);
        self.scope_from(answers)
    }

    /// How many responses have provided data.
    pub fn provisions(&self) -> usize {
        self.provided.size()
    }

    /// The run's inputs, and every value that was provided to any of its steps.
    pub fn all_data(&self) -> impl Iterator<Item = &Datum> {
        let answers = self.provided.keys().filter_map(|gate| self.gates.get(gate)?.answer.as_ref());
        self.setup.inputs.iter().chain(answers.flat_map(|answer| answer.response.data()))
    }

    fn scope_from<'a>(&'a self, answers: Vec<(u32, &'a Answer)>) -> ScopeState<'a> {
        let mut scope = ScopeState {
            data: self.setup.inputs.iter().map(|datum| (variable(&datum.name), datum)).collect(),
            instructions: Vec::new(),
            answers,
        };
        for (_, answer) in &scope.answers {
            scope.data.extend(answer.response.data().iter().map(|datum| (variable(&datum.name), datum)));
            if let Some(instruction) = answer.response.instruction() {
                scope.instructions.push(instruction);
            }
        }
        scope
    }

    /// A step, and the steps that hold it.
    pub(crate) fn and_holders(&self, path: &StepPath) -> impl Iterator<Item = &StepState> + use<'_> {
        std::iter::once(path.clone()).chain(path.ancestors()).filter_map(|path| self.steps.get(&path))
    }

    /// How often people have given data or an instruction that reaches a step.
    pub(crate) fn given_count(&self, path: &StepPath) -> u32 {
        self.and_holders(path).map(|step| step.given.count).sum()
    }

    /// The value that [`scope`](Self::scope) has for one [`variable`].
    pub(crate) fn value_in_scope(&self, path: &StepPath, name: &str) -> Option<Digest> {
        let provided = self.and_holders(path).filter_map(|step| step.given.data.get(name));
        let input = || self.setup.inputs.iter().rfind(|input| variable(&input.name) == name);
        provided.max_by_key(|(gate, _)| gate).map(|(_, digest)| *digest).or_else(|| Some(input()?.digest))
    }

    /// The responses that these steps have consumed, oldest first.
    fn answers_of<'a>(&'a self, steps: impl Iterator<Item = &'a StepState>) -> Vec<(u32, &'a Answer)> {
        let answer = |number: &u32| Some((*number, self.gates.get(number)?.answer.as_ref()?));
        let mut answers: Vec<_> = steps.flat_map(|step| &step.responses).filter_map(answer).collect();
        answers.sort_by_key(|(number, _)| *number);
        answers
    }
}
