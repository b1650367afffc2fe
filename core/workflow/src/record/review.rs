//! Reading what an approval revises, and what a question asks for.

use super::{StepDefinition, graph};
use recoup_common::form::{FieldKind, Form, FormField};
use recoup_common::text::fields::{Field, Fields};
use recoup_common::text::{Diagnostic, suggestion};

/// Fills in each approval's `revises`, once every step's needs are known.
pub fn link(tables: &[Fields<'_>], steps: &mut [StepDefinition]) -> Result<(), Diagnostic> {
    for (place, table) in tables.iter().enumerate().filter(|(_, table)| table.get("revises").is_some()) {
        steps[place].revises = Some(table.read_each("revises", |field| revised(field, steps, place))?);
    }
    Ok(())
}

fn revised(field: Field<'_>, steps: &[StepDefinition], approval: usize) -> Result<usize, Diagnostic> {
    let name = field.text()?;
    let Some(place) = steps.iter().position(|step| step.name == name) else {
        let help = suggestion(&name, steps.iter().map(|step| step.name.as_str()));
        return Err(field.error(&format!("this file has no step `{name}`"), &help));
    };
    if place == approval || !graph::leads_to(steps, place, approval) {
        return Err(field.error(&format!("`{name}` does not come before this step"), "add it to `needs`"));
    }
    if steps[approval].foreach.is_some() && !graph::share_items(steps, place, approval) {
        let why = format!(
            "each item can send back only its own work, and `{name}` does not go through these items"
        );
        return Err(field.error(&why, "name a step whose `foreach` goes back to the same list"));
    }
    Ok(place)
}

/// The fields of the step whose question is `ask`, in the order that they are written.
pub fn form(ask: Field<'_>, step: &Fields<'_>) -> Result<Form, Diagnostic> {
    let help = r#"add one like fields.amount = { type = "number", default = 40 }"#;
    let mut entries = step.read("fields", Field::entries)?.unwrap_or_default();
    entries.sort_by_key(|entry| entry.span().start);
    let mut fields = Vec::new();
    for entry in entries {
        fields.push(form_field(entry)?);
        Form::new(fields.clone()).map_err(|why| entry.error(&why, ""))?;
    }
    Form::new(fields).map_err(|why| ask.error(&why, help))
}

fn form_field(entry: Field<'_>) -> Result<FormField, Diagnostic> {
    let table = entry.fields()?;
    let kind = match table.read("type", Field::choice)?.as_deref() {
        Some("number") => FieldKind::Number,
        Some("integer") => FieldKind::Integer,
        Some("boolean") => FieldKind::Boolean,
        _ => FieldKind::String,
    };
    let is_a_number = matches!(kind, FieldKind::Number | FieldKind::Integer);
    if let Some(limit) = table.get("minimum").or(table.get("maximum")).filter(|_| !is_a_number) {
        return Err(limit.error(&format!("only a number has a `{}`", limit.name()), r#"add type = "number""#));
    }
    let choices = table.read_each("choices", Field::text)?;
    if let Some(field) = table.get("choices").filter(|_| kind != FieldKind::String || choices.is_empty()) {
        return Err(field.error(
            "a choice is between some texts",
            r#"write it like choices = ["a", "b"], with no `type`"#,
        ));
    }
    let (least, most) = (table.read("minimum", Field::number)?, table.read("maximum", Field::number)?);
    if least.zip(most).is_some_and(|(least, most)| least > most) {
        return Err(entry.error("its `minimum` is above its `maximum`", ""));
    }
    let mut field = FormField::new(entry.name(), kind).between(least, most);
    field.choices = choices;
    field.description = table.read("description", Field::text)?;
    Ok(match table.read("default", Field::scalar)? {
        Some(default) => field.or(default),
        None => field,
    })
}
