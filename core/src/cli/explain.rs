//! `explain`.

use super::output::{indent, table};
use super::{Cli, Finish};
use crate::Error;
use recoup_replay::{Explanation, Fact, Subject, with_item};

impl Cli {
    pub async fn explain(&self, subject: &str, seq: Option<u64>) -> Finish {
        let show = |subject, labels| {
            let (all, last) = match &subject {
                Subject::Run(history) => {
                    history.replay().map(|_| (history.explain_labelled(&labels), history.last_decision()))?
                }
                Subject::Job(record) => {
                    (record.explain(&record.replay()?), Some(record.entries().len() as u64))
                }
            };
            let wanted = seq.or(last);
            let chosen: Vec<_> = all.iter().filter(|decision| Some(decision.seq) == wanted).collect();
            // People read the outcome first, and then what led to it.
            Ok(match (wanted, chosen.is_empty()) {
                (Some(seq), true) => Err(Error::Invalid(nothing_at(seq, &all))),
                (None, _) => self.show("Nothing has been decided yet.", &chosen),
                _ => self.show(
                    &chosen.iter().rev().map(|decision| tell(decision)).collect::<Vec<_>>().join("\n"),
                    &chosen,
                ),
            })
        };
        self.examine(subject, show).await
    }
}

fn nothing_at(seq: u64, all: &[Explanation]) -> String {
    let nearest = all.iter().map(|decision| decision.seq).min_by_key(|other| other.abs_diff(seq));
    format!(
        "#{seq} holds no decision{}",
        nearest.map(|seq| format!("; the nearest that does is #{seq}")).unwrap_or_default()
    )
}

fn tell(Explanation { seq, at, subject, item, decision, rule, basis }: &Explanation) -> String {
    let fact = |Fact { text, from }: &Fact| match from.iter().map(|seq| format!("#{seq}")).collect::<Vec<_>>()
    {
        from if from.is_empty() => text.clone(),
        from => format!("{text} ({})", from.join(", ")),
    };
    let mut facts: Vec<_> = basis.facts.iter().map(fact).collect();
    facts.extend(
        table(&basis.generations.iter().map(|row| row.to_vec()).collect::<Vec<_>>())
            .lines()
            .map(String::from),
    );
    let mut rows = Vec::new();
    for (label, lines) in
        [("rule", &vec![rule.to_string()]), ("facts", &facts), ("would change with", &basis.otherwise)]
    {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        rows.extend(labels.zip(lines).map(|(label, line)| vec![label.to_owned(), line.clone()]));
    }
    let subject = with_item(subject, item.as_deref());
    format!("#{seq}  {at}  {subject}  {decision}\n{}", indent(&table(&rows), "  "))
}
