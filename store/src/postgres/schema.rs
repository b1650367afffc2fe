//! Finding the ledger's tables, and making them on first use.

use super::call::{CallError, SqlResult};
use super::session::Session;
use crate::{Error, FORMAT};

/// The first schema on the search path that has the tables, which need not be the first on the path.
const FIND: &str = "
    select name::text from unnest(current_schemas(false)) with ordinality as path (name, place)
    join pg_tables on schemaname = name and tablename = 'recoup_ledger' order by place limit 1";

pub struct FoundLedger {
    pub schema: String,
    pub id: String,
}

impl Session {
    /// Finds or makes the tables, and keeps to them. `path` is the search path that the URL asks for.
    pub async fn enter(&mut self, path: Option<String>) -> SqlResult<FoundLedger> {
        if let Some(path) = path.filter(|_| !self.direct) {
            self.check_path(&path).await?;
        }
        let mut found = self.query(FIND, &[]).await?;
        if found.is_empty() {
            // Of several processes that come at once, one makes them and the others find them made.
            let lock = "perform pg_advisory_xact_lock(hashtext('recoup ' || current_schema()))";
            let tables = include_str!("tables.sql");
            self.script(&format!("do $$ begin {lock}; if not exists ({FIND}) then {tables} end if; end $$"))
                .await?;
            found = self.query(FIND, &[]).await?;
        }
        let found =
            found.first().ok_or(CallError::Refused("its tables are not on the search path".into()))?;
        let schema: String = found.try_get(0)?;
        self.keep_to(&schema);
        Ok(FoundLedger { schema, id: self.identify().await? })
    }

    /// A pooler may drop `options` in silence, and the URL would then name another ledger.
    async fn check_path(&self, asked: &str) -> SqlResult<()> {
        let rows = self.query("select current_setting('search_path')", &[]).await?;
        let bare = |path: &str| path.replace(['"', '\'', '\\', ' '], "").to_lowercase();
        if bare(rows[0].try_get(0)?) == bare(asked) {
            return Ok(());
        }
        let why = "a pooler has dropped the search_path in `options`; set it with ALTER ROLE instead";
        Err(CallError::Refused(why.into()))
    }

    /// The ledger's id, if this build knows its format.
    pub async fn identify(&self) -> SqlResult<String> {
        let rows = self.query("select * from recoup_ledger", &[]).await?;
        let row =
            rows.first().ok_or(CallError::Final(Error::Damaged("recoup_ledger has lost its row".into())))?;
        match row.try_get::<_, i32>("format")? as u32 {
            format @ 1..=FORMAT => self.upgraded.set(format == FORMAT),
            newer => return Err(CallError::Final(Error::Newer(newer))),
        }
        Ok(row.try_get("id")?)
    }
}
