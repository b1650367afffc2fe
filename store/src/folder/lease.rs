//! A driver's liveness: one lock for the handle, however many runs it drives.

use super::{files, layout::Layout};
use crate::Error;
use std::sync::OnceLock;

#[derive(Default)]
pub struct HeldLease(OnceLock<(String, files::Marker)>);

impl HeldLease {
    pub fn take(&self, layout: &Layout) -> Result<String, Error> {
        if let Some((name, _)) = self.0.get() {
            return Ok(name.clone());
        }
        let name = files::unique();
        let marker = files::Marker::new(&layout.leases(), &name)?;
        Ok(self.0.get_or_init(|| (name, marker)).0.clone())
    }
}
