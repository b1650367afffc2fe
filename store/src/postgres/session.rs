//! One connection. It sets nothing that outlives a transaction, since a pooler may pass it to others.

use super::call::{CallError, LONGEST_CALL, SqlResult};
use futures_util::future::join3;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use tokio::task::JoinHandle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, Statement};

/// A commit must be on the server's disk and its synchronous standbys', whatever the server's default.
/// Plans are made while the tables are small, and must still suit them when they are not.
const BEGIN: &str = "begin isolation level read committed;
    select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') in ('off', 'local');
    set local plan_cache_mode = force_generic_plan;
    set local enable_seqscan = off;
    set local enable_hashjoin = off;
    set local enable_mergejoin = off;
    set local jit = off";

/// A server takes a direct client's settings from its first packet. A pooler has to `SET` them later.
const GREETING: &str = "
    select pg_is_in_recovery(), current_setting('transaction_read_only') = 'off', count(*) = 2
    from pg_settings where source = 'client' and (name, setting) in (('application_name', $1), ('client_encoding', 'UTF8'))";

/// A value that knows its type, so that a statement can be sent whole without being prepared.
pub trait Value: ToSql + Sync {
    fn kind(&self) -> Type;
}

macro_rules! values {
    ($($kind:ident: $($rust:ty),+;)+) => {
        $($(impl Value for $rust {
            fn kind(&self) -> Type {
                Type::$kind
            }
        })+)+
    };
}

values! {
    BOOL: bool;
    INT4: i32;
    INT8: i64;
    FLOAT8: f64;
    TEXT: &str, String, Option<String>;
    BYTEA: &[u8], Vec<u8>;
    BOOL_ARRAY: Vec<bool>;
    INT8_ARRAY: Vec<i64>;
    TEXT_ARRAY: Vec<String>, Vec<&String>;
    BYTEA_ARRAY: Vec<Vec<u8>>, &[Vec<u8>], Vec<&Vec<u8>>, Vec<&[u8]>;
}

pub struct Session {
    pub client: Client,
    pub standby: bool,
    /// Whether the server took writes when it was reached.
    pub writable: bool,
    /// Whether the server's session is ours alone, and so can hold prepared statements and `LISTEN`.
    pub direct: bool,
    /// Whether it has seen the ledger marked with the present format.
    pub upgraded: Cell<bool>,
    begin: String,
    prepared: RefCell<HashMap<&'static str, Statement>>,
    reader: JoinHandle<()>,
    closed: Cell<bool>,
}

impl Session {
    /// Learns what is at the other end. `name` is the application name that it was opened with.
    pub async fn greet(client: Client, reader: JoinHandle<()>, name: &str) -> SqlResult<Self> {
        let mut session = Self {
            client,
            standby: false,
            writable: false,
            direct: false,
            upgraded: Cell::new(false),
            // A client that vanishes before its `commit` must not keep its locks.
            begin: format!(
                "{BEGIN}; set local idle_in_transaction_session_timeout = {}",
                LONGEST_CALL.as_millis()
            ),
            prepared: RefCell::default(),
            reader,
            closed: Cell::new(false),
        };
        let row = session.client.query_typed_one(GREETING, &[(&name, Type::TEXT)]).await?;
        session.standby = row.try_get(0)?;
        session.writable = row.try_get(1)?;
        session.direct = row.try_get(2)?;
        Ok(session)
    }

    /// From now on it looks in this schema alone, whatever becomes of the search path.
    pub fn keep_to(&mut self, schema: &str) {
        self.begin += &format!("; set local search_path = \"{}\"", schema.replace('"', "\"\""));
    }

    pub fn is_open(&self) -> bool {
        !self.closed.get() && !self.client.is_closed()
    }

    pub fn close(&self) {
        self.closed.set(true);
        self.reader.abort();
    }

    /// One statement as one transaction.
    pub async fn query(&self, sql: &'static str, values: &[&dyn Value]) -> SqlResult<Vec<Row>> {
        let typed = values.iter().map(|value| (*value as &(dyn ToSql + Sync), value.kind()));
        let (values, kinds): (Vec<_>, Vec<_>) = typed.unzip();
        if self.direct {
            let statement = self.prepare(sql, &kinds).await?;
            self.transact(self.client.query(&statement, &values)).await
        } else {
            let typed: Vec<_> = values.into_iter().zip(kinds).collect();
            self.transact(self.client.query_typed(sql, &typed)).await
        }
    }

    /// Statements without values, as one transaction.
    pub async fn script(&self, sql: &str) -> SqlResult<()> {
        self.transact(self.client.batch_execute(sql)).await
    }

    /// Each part is queued when it is first polled, so the three take one round trip, and no other call
    /// comes between them.
    async fn transact<T>(
        &self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> SqlResult<T> {
        let (begun, answer, committed) =
            join3(self.client.batch_execute(&self.begin), work, self.client.batch_execute("commit")).await;
        begun?;
        let answer = answer?;
        committed?;
        Ok(answer)
    }

    async fn prepare(&self, sql: &'static str, kinds: &[Type]) -> Result<Statement, CallError> {
        let known = self.prepared.borrow().get(sql).cloned();
        let statement = match known {
            Some(statement) => return Ok(statement),
            None => self.client.prepare_typed(sql, kinds).await?,
        };
        Ok(self.prepared.borrow_mut().entry(sql).or_insert(statement).clone())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.reader.abort();
    }
}
