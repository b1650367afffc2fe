//! An ordered map that is free to copy, so that `decide` can work on its own copy of a large run.

use rkyv::collections::util::{Entry, EntryAdapter};
use rkyv::rancor::Fallible;
use rkyv::ser::{Allocator, Writer};
use rkyv::vec::{ArchivedVec, VecResolver};
use rkyv::{Archive, Deserialize, Place, Serialize};
use std::ops::{Deref, DerefMut};

/// A persistent ordered map that rkyv can store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table<K: Ord, V>(rpds::RedBlackTreeMapSync<K, V>);

impl<K: Ord, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(rpds::RedBlackTreeMap::new_sync())
    }
}

impl<K: Ord, V> Deref for Table<K, V> {
    type Target = rpds::RedBlackTreeMapSync<K, V>;
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Ord, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Ord + Clone> Table<K, ()> {
    /// Puts the key in the set, or takes it out.
    pub(crate) fn set(&mut self, key: &K, member: bool) {
        if member {
            self.insert_mut(key.clone(), ());
        } else {
            self.remove_mut(key);
        }
    }
}

impl<K: Ord + Archive, V: Archive> Archive for Table<K, V> {
    type Archived = ArchivedVec<Entry<K::Archived, V::Archived>>;
    type Resolver = VecResolver;

    fn resolve(&self, resolver: VecResolver, out: Place<Self::Archived>) {
        ArchivedVec::resolve_from_len(self.size(), resolver, out);
    }
}

impl<K, V, S> Serialize<S> for Table<K, V>
where
    K: Ord + Serialize<S>,
    V: Serialize<S>,
    S: Fallible + Allocator + Writer + ?Sized,
{
    fn serialize(&self, serializer: &mut S) -> Result<VecResolver, S::Error> {
        let entries: Vec<_> = self.iter().map(|(k, v)| EntryAdapter::<_, _, K, V>::new(k, v)).collect();
        ArchivedVec::serialize_from_slice(&entries, serializer)
    }
}

impl<K, V, D> Deserialize<Table<K, V>, D> for ArchivedVec<Entry<K::Archived, V::Archived>>
where
    K: Ord + Archive<Archived: Deserialize<K, D>>,
    V: Archive<Archived: Deserialize<V, D>>,
    D: Fallible + ?Sized,
{
    fn deserialize(&self, deserializer: &mut D) -> Result<Table<K, V>, D::Error> {
        let pair = |entry: &Entry<K::Archived, V::Archived>| {
            Ok((entry.key.deserialize(deserializer)?, entry.value.deserialize(deserializer)?))
        };
        self.iter().map(pair).collect::<Result<_, _>>().map(Table)
    }
}
