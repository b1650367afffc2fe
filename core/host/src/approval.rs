//! Declaring an approval or a question.

use crate::declaration::{Declaration, Upstream};
use crate::scope::Scope;
use recoup_common::Artifact;
use recoup_common::form::Form;
use recoup_ledger::{Error, Sealed};
use recoup_projector::{Kind, Review, Reviewed, Spec, StepPath};

/// What an approval has besides its question, and what it shows.
#[derive(Debug, Clone, Default)]
pub struct Asking {
    /// The work that it can send back or decline.
    pub revises: Revises,
    /// The fields of its answer, which make it a question.
    pub form: Option<Form>,
    /// What an `approve` completes it with, if not with what it shows. A question that has this takes `approve` too.
    pub result: Sealed,
    /// The name of its own [notifier](crate::Options::notifier).
    pub notifier: Option<String>,
}

/// The work that an approval is about.
#[derive(Debug, Clone, Default)]
pub enum Revises {
    /// None.
    #[default]
    Nothing,
    /// The steps of these names, which came before it in the same scope.
    Named(Vec<String>),
    /// These steps, from a host that knows which step needs which.
    Graph(Vec<Reviewed>),
}

impl Scope {
    /// Declares an approval, which shows `shown` and has it as its artifact.
    pub fn approval(
        &self,
        name: &str,
        question: &str,
        shown: Sealed,
        upstream: Option<Upstream>,
    ) -> Result<Declaration, Error> {
        let kind = Kind::Approval { question: question.to_owned(), artifact: shown.digest };
        Ok(Declaration {
            shown: shown.blob,
            ..self.declare(name, Spec { kind, ..Spec::default() }, upstream)?
        })
    }

    /// Says more of an approval that was declared here.
    pub fn asking(&self, mut approval: Declaration, asking: Asking) -> Result<Declaration, Error> {
        let path = &approval.path;
        let Asking { revises, form, result, notifier } = asking;
        if let Some(name) = notifier.as_ref().filter(|name| self.session.notifiers.find(name).is_none()) {
            return Err(Error::Invalid(format!(
                "{path} names the notifier {name}, and its run is given none of that name"
            )));
        }
        let named = |name: &String| {
            if !self.has_declared(name) || name == path.name() {
                return Err(Error::Invalid(format!(
                    "{path} revises {name}, and no step of that name comes before it"
                )));
            }
            Ok(Reviewed { step: StepPath::under(self.path(), name)?, users: Vec::new() })
        };
        let (work, is_by_order) = match revises {
            Revises::Nothing => (Vec::new(), false),
            Revises::Named(names) => (names.iter().map(named).collect::<Result<_, _>>()?, true),
            Revises::Graph(work) => (work, false),
        };
        let form = self.seal(&Artifact::of(&form).expect("a form is JSON"))?;
        let review = Review { work, is_by_order, form: form.digest, result: result.digest, notifier };
        approval.blobs = [form.blobs(), result.blobs()].concat();
        approval.spec.review = (review != Review::default()).then(|| Box::new(review));
        Ok(approval)
    }
}
