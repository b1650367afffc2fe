//! A form for each of a gate's offers, and reading one back.

use super::{sentence, words};
use crate::actions::Words;
use crate::problem::{Answer, Problem};
use maud::{Markup, html};
use recoup_common::form::{FieldKind, FormField};
use recoup_ledger::Gate;
use recoup_projector::{Cause, Diagnosis, Offer};

/// What the name of a field of a response's data begins with.
const DATA: &str = "data.";

/// What a browser has posted.
#[derive(Default)]
pub struct Posted(pub Vec<(String, String)>);

impl Posted {
    /// An empty field is one that was not filled in.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(known, value)| known == name && !value.trim().is_empty()).map(|it| it.1.as_str())
    }

    pub fn words(&self) -> Answer<Words> {
        // Browsers send each line break as CRLF.
        let text = |name: &str| self.get(name).map(|value| value.replace("\r\n", "\n"));
        let response = serde_json::from_value(self.get("response").into())
            .map_err(|_| Problem::bad("that is not a response"))?;
        let named =
            self.0.iter().filter_map(|(name, _)| Some((name.strip_prefix(DATA)?.to_owned(), text(name)?)));
        let other = match (text("name"), text("value")) {
            (None, Some(_)) => return Err(Problem::bad("the value needs a name")),
            (name, value) => name.map(|name| (name.trim().to_owned(), value.unwrap_or_default())),
        };
        let limit = self.get("limit").map(|limit| limit.trim().parse()).transpose();
        Ok(Words {
            response,
            text: text("text"),
            data: named.chain(other).collect(),
            instruction: text("instruction"),
            limit: limit.map_err(|_| Problem::bad("the limit must be a number"))?,
            artifact: text("artifact").and_then(|it| serde_json::value::to_raw_value(&it).ok()),
            note: text("note"),
        })
    }
}

pub fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// Posts the same again, once a person has said that they are sure, with what they are `sure` of.
pub fn confirmation(posted: &Posted, button: &str, sure: &str) -> Markup {
    html! {
        form.inline method="post" {
            @for (name, value) in posted.0.iter().filter(|(name, _)| name != "sure") { (hidden(name, value)) }
            button.grave name="sure" value=(sure) { (button) }
            a href="" { "No, go back" }
        }
    }
}

pub fn label(offer: Offer, gate: &Gate) -> &'static str {
    match offer {
        Offer::Retry => "Retry",
        Offer::Provide if gate.offers.contains(&Offer::Approve) => "Edit",
        Offer::Provide if gate.schema.is_some() => "Answer",
        Offer::Provide => "Provide",
        Offer::Instruct if gate.diagnosis == Diagnosis::Approval => "Send back",
        Offer::Instruct => "Instruct",
        Offer::Fixed if gate.diagnosis == Diagnosis::InDoubt => "Run again",
        Offer::Fixed => "Fixed",
        Offer::AcceptGap => "Skip",
        Offer::Confirm => "Confirm",
        Offer::Approve => "Approve",
        Offer::Decline => "Decline",
        Offer::Grant => "Grant",
        Offer::Reject => "Reject",
    }
}

/// `common` is what every form carries. What was `typed` into one that was refused is kept.
pub fn offers(gate: &Gate, common: &Markup, typed: &Posted) -> Markup {
    let nothing = Posted::default();
    let form = |place: usize, offer: Offer| {
        let was_sent = typed.get("response") == Some(&offer.to_string());
        let fields = fields(offer, gate, if was_sent { typed } else { &nothing });
        // In doubt, neither answer is the likely one.
        let is_main = place == 0 && gate.diagnosis != Diagnosis::InDoubt;
        let is_folded = !fields.0.is_empty() && place > 0;
        let (name, meaning) = (label(offer, gate), words(&sentence(&gate.meaning(offer))));
        let button = html! {
            button.main[is_main && offer != Offer::Reject].grave[offer == Offer::Reject] name="response" value=(offer) { (name) }
        };
        html! {
            @if is_folded {
                details.offer open[was_sent] {
                    summary { b { (name) } " " span.quiet { (meaning) } }
                    form method="post" { (common) (fields) (button) }
                }
            } @else {
                form.offer method="post" { (common) (fields) div.go { (button) span.quiet { (meaning) } } }
            }
        }
    };
    html! { div.offers { @for (place, offer) in gate.offers.iter().enumerate() { (form(place, *offer)) } } }
}

fn fields(offer: Offer, gate: &Gate, typed: &Posted) -> Markup {
    let area = |name: &str, label: &str, is_needed: bool| {
        html! { label { (words(label)) textarea name=(name) rows="2" required[is_needed] { (typed.get(name).unwrap_or_default()) } } }
    };
    let datum = |is_needed: bool| {
        html! {
            label { "The name of a value" input name="name" required[is_needed] autocapitalize="off" value=[typed.get("name")]; }
            (area("value", "The value", is_needed))
        }
    };
    let is_in_doubt = gate.diagnosis == Diagnosis::InDoubt;
    match (offer, &gate.schema) {
        (Offer::Provide, Some(form)) => html! { @for field in form.fields() { (typed_field(field, typed)) } },
        (Offer::Provide, None) if gate.missing.is_empty() => datum(true),
        (Offer::Provide, None) => {
            html! { @for name in &gate.missing { (area(&format!("{DATA}{name}"), name, false)) } }
        }
        (Offer::Instruct, _) => area("text", "What should be done differently", true),
        (Offer::Fixed, _) if is_in_doubt => html! {
            (area("text", "How you know that it should run again", true))
            details { summary { "Change its input too" } (datum(false)) (area("instruction", "An instruction", false)) }
        },
        (Offer::Fixed, _) => area("text", "What has changed", true),
        (Offer::Confirm, _) if is_in_doubt && !matches!(gate.cause, Cause::Suspected(_)) => html! {
            details { summary { "Give its result" } (area("artifact", "Its result, for the steps that need one", false)) }
        },
        (Offer::Decline, _) => area("note", "Why, if you want to say", false),
        (Offer::Grant, _) => html! {
            label { "The new cost limit" input name="limit" type="number" step="any" min="0" required value=[typed.get("limit")]; }
        },
        _ => html! {},
    }
}

fn typed_field(field: &FormField, typed: &Posted) -> Markup {
    let name = format!("{DATA}{}", field.name);
    let value = typed.get(&name).map(str::to_owned).or_else(|| field.default_text());
    let choices: Vec<_> = match field.kind {
        FieldKind::Boolean => vec![("true", "Yes"), ("false", "No")],
        _ => field.choices.iter().map(|choice| (choice.as_str(), choice.as_str())).collect(),
    };
    let is_needed = field.is_required || field.default.is_some();
    html! {
        label {
            (words(&field.name))
            @if !choices.is_empty() {
                select name=(name) required[is_needed] {
                    @if field.default.is_none() { option value="" {} }
                    @for (choice, text) in choices { option value=(choice) selected[value.as_deref() == Some(choice)] { (text) } }
                }
            } @else if field.kind == FieldKind::String {
                textarea name=(name) rows="2" required[is_needed] { (value.unwrap_or_default()) }
            } @else {
                input name=(name) type="number" step=(if field.kind == FieldKind::Integer { "1" } else { "any" })
                    required[is_needed] value=[value];
                small { (sentence(&field.wants())) }
            }
            @if let Some(about) = &field.description { small { (words(about)) } }
        }
    }
}
