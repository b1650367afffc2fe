//! What is asked of the database. Each call is one transaction, and is safe to make twice.

use super::call::{CallError, SqlResult};
use super::session::Session;
use crate::{Append, Blob, Error, FORMAT, Tail, Tip};
use std::collections::{HashMap, HashSet};
use tokio_postgres::Row;

/// Each stream's end moves only from where its append expects it, and only then is the rest written.
/// Without `any($1)`, a plan made on a table that is known to be tiny reads every stream.
const APPEND: &str = "
    with asked as (
        select * from unnest($1::text[], $2::int8[], $3::bytea[], $4::bool[], $5::bytea[], $6::bytea[])
            as asked (name, len, hash, closed, label, bytes)
        where (select seal from recoup_ledger) is null
    ), made as (
        insert into recoup_streams select name, len, hash, closed, label from asked where len = 1
        on conflict do nothing returning name
    ), grown as (
        update recoup_streams s set (len, hash, closed, label) = (asked.len, asked.hash, asked.closed, asked.label)
        from asked where s.name = any($1) and s.name = asked.name and s.len = asked.len - 1 and s.len > 0
        returning s.name
    ), won as (
        select array(table made union all table grown) as names
    ), commits as (
        insert into recoup_commits select name, len, bytes from asked, won where name = any(names)
    ), blobs as (
        insert into recoup_blobs
        select distinct on (stream, key) stream, key, bytes
        from unnest($7::text[], $8::bytea[], $9::bytea[]) as blob (stream, key, bytes), won where stream = any(names)
        on conflict (stream, key) do update set bytes = excluded.bytes where recoup_blobs.bytes <> excluded.bytes
    )
    select names, seal from won, recoup_ledger";

const REPLACE: &str = "
    with moved as (
        insert into recoup_streams select $1::text, $3::int8, $4::bytea, $5::bool, $6::bytea
        where $2::int8 = 0 or exists (select from recoup_streams where name = $1)
        on conflict (name) do update set (len, hash, closed, label) = ($3, $4, $5, $6)
        where recoup_streams.len = $2 or (recoup_streams.len, recoup_streams.hash) = ($3, $4) returning name
    ), longer as (
        delete from recoup_commits using moved where stream = name and seq > cardinality($7::bytea[])
    ), commits as (
        insert into recoup_commits select name, seq, bytes from moved, unnest($7) with ordinality as c (bytes, seq)
        on conflict (stream, seq) do update set bytes = excluded.bytes
    ), blobs as (
        delete from recoup_blobs using moved where stream = name and ($2 > 0 or $3 = 0)
    ), snapshot as (
        delete from recoup_snapshots using moved where stream = name
    )
    table moved";

fn tip(row: &Row) -> SqlResult<Tip> {
    let hash = row.try_get::<_, &[u8]>("hash")?.try_into();
    let hash =
        hash.map_err(|_| CallError::Final(Error::Damaged("the end of a stream cannot be read".into())))?;
    Ok(Tip {
        len: row.try_get::<_, i64>("len")? as u64,
        hash,
        closed: row.try_get("closed")?,
        label: row.try_get("label")?,
    })
}

fn column<'a, T, V>(rows: &'a [T], value: impl Fn(&'a T) -> V) -> Vec<V> {
    rows.iter().map(value).collect()
}

impl Session {
    /// Marks the ledger with the present format, before anything of that format is written to it.
    async fn upgrade(&self) -> SqlResult<()> {
        if !self.upgraded.get() {
            let sql = "update recoup_ledger set format = $1 where format < $1 and seal is null";
            self.query(sql, &[&(FORMAT as i32)]).await?;
            self.upgraded.set(self.sealed().await?.is_none());
        }
        Ok(())
    }

    /// The database's time, in milliseconds.
    pub async fn now(&self) -> SqlResult<u64> {
        let rows = self.query("select (extract(epoch from clock_timestamp()) * 1000)::int8", &[]).await?;
        Ok(rows[0].try_get::<_, i64>(0)? as u64)
    }

    /// Appends to distinct streams, and names those that took it.
    pub async fn append(&self, group: &[Append]) -> SqlResult<HashSet<String>> {
        self.upgrade().await?;
        let blobs: Vec<_> =
            group.iter().flat_map(|append| append.blobs.iter().map(|blob| (&append.stream, blob))).collect();
        let tips = column(group, |append| &append.tip);
        let names = column(group, |append| &append.stream);
        let commits = column(group, |append| &append.commit);
        let lens = column(&tips, |tip| tip.len as i64);
        let hashes = column(&tips, |tip| &tip.hash[..]);
        let closed = column(&tips, |tip| tip.closed);
        let labels = column(&tips, |tip| &tip.label);
        let streams = column(&blobs, |it| it.0);
        let keys = column(&blobs, |it| &it.1.key);
        let bytes = column(&blobs, |it| &it.1.bytes);
        let rows = self
            .query(APPEND, &[&names, &lens, &hashes, &closed, &labels, &commits, &streams, &keys, &bytes])
            .await?;
        let row =
            rows.first().ok_or(CallError::Final(Error::Damaged("recoup_ledger has lost its row".into())))?;
        match row.try_get(1)? {
            Some(why) => Err(CallError::Final(Error::Sealed(why))),
            None => Ok(row.try_get::<_, Vec<String>>(0)?.into_iter().collect()),
        }
    }

    /// Those of these appends whose very commits are in their places.
    pub async fn landed(&self, group: &[Append]) -> SqlResult<Vec<String>> {
        let sql =
            "select stream from unnest($1::text[], $2::int8[], $3::bytea[]) as asked (stream, seq, bytes)
            join recoup_commits c using (stream, seq, bytes) where c.stream = any($1)";
        let names = column(group, |append| &append.stream);
        let lens = column(group, |append| append.tip.len as i64);
        let rows = self.query(sql, &[&names, &lens, &column(group, |append| &append.commit)]).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    pub async fn read(&self, stream: &str, after: u64) -> SqlResult<Option<Tail>> {
        let sql = "select len, hash, closed, label, null::bytea as bytes, 0::int8 as seq from recoup_streams where name = $1
            union all select null, null, null, null, bytes, seq from recoup_commits where stream = $1 and seq > $2
            order by seq";
        let rows = self.query(sql, &[&stream, &(after as i64)]).await?;
        let Some((first, rest)) = rows.split_first() else { return Ok(None) };
        let commits = rest.iter().map(|row| row.try_get("bytes")).collect::<Result<_, _>>()?;
        match first.try_get::<_, i64>("seq")? {
            0 => Tail::checked(stream, after, commits, Some(tip(first)?)).map_err(CallError::Final),
            _ => Err(CallError::Final(Error::Damaged(format!("{stream} has commits and no end")))),
        }
    }

    pub async fn list(&self, closed_too: bool) -> SqlResult<Vec<(String, Tip)>> {
        let sql = if closed_too {
            "select * from recoup_streams"
        } else {
            "select * from recoup_streams where not closed"
        };
        self.query(sql, &[]).await?.iter().map(|row| Ok((row.try_get("name")?, tip(row)?))).collect()
    }

    pub async fn list_after(&self, name: &str, closed: bool, most: usize) -> SqlResult<Vec<(String, Tip)>> {
        // The planner must see which it is, or it would not use the index of live streams.
        let sql = if closed {
            "select * from recoup_streams where closed and name > $1 order by name limit $2"
        } else {
            "select * from recoup_streams where not closed and name > $1 order by name limit $2"
        };
        let rows = self.query(sql, &[&name, &(most as i64)]).await?;
        rows.iter().map(|row| Ok((row.try_get("name")?, tip(row)?))).collect()
    }

    /// How many commits each live stream has.
    pub async fn lengths(&self) -> SqlResult<HashMap<String, u64>> {
        let rows = self.query("select name, len from recoup_streams where not closed", &[]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get::<_, i64>(1)? as u64))).collect()
    }

    pub async fn attach(&self, stream: &str, blob: &Blob) -> SqlResult<()> {
        let sql =
            "insert into recoup_blobs values ($1, $2, $3) on conflict (stream, key) do update set bytes = $3";
        self.query(sql, &[&stream, &blob.key, &blob.bytes]).await.map(drop)
    }

    pub async fn blobs(
        &self,
        stream: &str,
        keys: &[Vec<u8>],
        largest: usize,
    ) -> SqlResult<Vec<Option<Vec<u8>>>> {
        let sql = "select (select bytes from recoup_blobs b where (stream, b.key) = ($1, asked.key) and length(bytes) <= $3)
            from unnest($2::bytea[]) with ordinality as asked (key, place) order by place";
        let rows = self.query(sql, &[&stream, &keys, &i32::try_from(largest).unwrap_or(i32::MAX)]).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    pub async fn blob_keys(&self, stream: &str) -> SqlResult<Vec<Vec<u8>>> {
        let rows =
            self.query("select key from recoup_blobs where stream = $1 order by key", &[&stream]).await?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    pub async fn replace(
        &self,
        stream: &str,
        expected: u64,
        Tail { commits, tip }: &Tail,
    ) -> SqlResult<bool> {
        self.upgrade().await?;
        let expected = expected as i64;
        let len = tip.len as i64;
        let hash = &tip.hash[..];
        Ok(!self
            .query(REPLACE, &[&stream, &expected, &len, &hash, &tip.closed, &tip.label, commits])
            .await?
            .is_empty())
    }

    pub async fn sealed(&self) -> SqlResult<Option<String>> {
        Ok(self
            .query("select seal from recoup_ledger", &[])
            .await?
            .first()
            .map(|row| row.try_get(0))
            .transpose()?
            .flatten())
    }

    /// On a try that comes `again`, a seal that is already as wanted is the earlier try's work.
    pub async fn seal(
        &self,
        expected: &Option<String>,
        why: &Option<String>,
        again: bool,
    ) -> SqlResult<bool> {
        let sql = "update recoup_ledger set seal = $2
            where seal is not distinct from $1 or ($3 and seal is not distinct from $2) returning true";
        let sealed = !self.query(sql, &[expected, why, &again]).await?.is_empty();
        // Waits out any append that began before the seal.
        self.script("lock table recoup_streams in share mode").await?;
        Ok(sealed)
    }

    pub async fn check(&self) -> SqlResult<()> {
        let sql = "select stream from recoup_commits where seq = 1 and not exists (select from recoup_streams where name = stream) limit 1";
        match self.query(sql, &[]).await?.first() {
            Some(row) => Err(CallError::Final(Error::Damaged(format!(
                "{} has commits and no end",
                row.try_get::<_, &str>(0)?
            )))),
            None => Ok(()),
        }
    }

    pub async fn snapshot(&self, stream: &str) -> SqlResult<Option<Vec<u8>>> {
        let rows = self.query("select bytes from recoup_snapshots where stream = $1", &[&stream]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    pub async fn save_snapshot(&self, stream: &str, bytes: &[u8]) -> SqlResult<()> {
        if bytes.is_empty() {
            return self.query("delete from recoup_snapshots where stream = $1", &[&stream]).await.map(drop);
        }
        let sql =
            "insert into recoup_snapshots values ($1, $2) on conflict (stream) do update set bytes = $2";
        self.query(sql, &[&stream, &bytes]).await.map(drop)
    }
}
