create table recoup_ledger (
    single boolean primary key default true check (single),
    format integer not null,
    id text not null default replace(gen_random_uuid()::text, '-', ''),
    seal text
);
insert into recoup_ledger (format) values (2);

create table recoup_streams (
    name text collate "C" primary key,
    len bigint not null,
    hash bytea not null,
    closed boolean not null,
    label bytea not null
) with (fillfactor = 50);
create index on recoup_streams (name) where not closed;

create table recoup_commits (stream text collate "C", seq bigint, bytes bytea not null, primary key (stream, seq));
create table recoup_blobs (stream text collate "C", key bytea, bytes bytea not null, primary key (stream, key));
create table recoup_snapshots (stream text collate "C" primary key, bytes bytea not null);
create table recoup_leases (name text collate "C" primary key, expires timestamptz not null);
