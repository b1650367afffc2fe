//! `report`.

use super::{Cli, Finish};
use crate::Error;
use serde_json::json;
use std::path::Path;

impl Cli {
    pub async fn report(&self, subject: &str, to: Option<&Path>) -> Finish {
        let place = |path: &Path| path.canonicalize().ok();
        if to.and_then(place).is_some_and(|to| Some(to) == place(subject.as_ref())) {
            return Err(Error::Invalid(format!("the page would replace {subject}; give -o another file")));
        }
        let deliver = |page: String| {
            let Some(path) = to else { return self.show(&page, &json!({ "html": page })) };
            std::fs::write(path, page)
                .map_err(|error| Error::Invalid(format!("cannot write {}: {error}", path.display())))?;
            self.show(&format!("Wrote {}.", path.display()), &json!({ "file": path.to_string_lossy() }))
        };
        self.examine(subject, |subject, labels| subject.report_labelled(&labels).map(deliver)).await
    }
}
