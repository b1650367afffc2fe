//! How keys and values lie in a record of the log, and in a block of sled or of the index.

use crate::Error;

/// A key, and its new value or its removal.
pub type Write = (Vec<u8>, Option<Vec<u8>>);
pub type Borrowed<'a> = (&'a [u8], Option<&'a [u8]>);
/// Writes in the order of their keys.
pub type Sorted<'a> = Box<dyn Iterator<Item = Result<Write, Error>> + 'a>;

const REMOVED: u32 = u32::MAX;

pub fn put(out: &mut Vec<u8>, (key, value): Borrowed<'_>) {
    for part in [Some(key), value] {
        out.extend(part.map_or(REMOVED, |part| part.len() as u32).to_be_bytes());
        out.extend_from_slice(part.unwrap_or_default());
    }
}

pub fn take_part<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_be_bytes(take_array(bytes)?) {
        REMOVED => Some(None),
        length => bytes.split_off(..length as usize).map(Some),
    }
}

pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<Borrowed<'a>> {
    Some((take_part(bytes)??, take_part(bytes)?))
}

pub fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    take_array(bytes).map(u64::from_be_bytes)
}

pub fn writes(mut bytes: &[u8]) -> impl Iterator<Item = Borrowed<'_>> {
    std::iter::from_fn(move || take(&mut bytes))
}

pub fn owned((key, value): Borrowed<'_>) -> Write {
    (key.to_vec(), value.map(<[u8]>::to_vec))
}

pub fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    bytes
}

/// What [`with_checksum`] was given, if it is unchanged.
pub fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk()?;
    (!body.is_empty() && crc32fast::hash(body).to_be_bytes() == *checksum).then_some(body)
}

pub fn pack(block: &[u8]) -> Vec<u8> {
    with_checksum(lz4_flex::compress_prepend_size(block))
}

pub fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    lz4_flex::decompress_size_prepended(checked(packed)?).ok()
}

/// One list from several, of which the first to have a key gives its value.
pub fn merge(sources: Vec<Sorted<'_>>) -> Sorted<'_> {
    let mut sources: Vec<_> = sources.into_iter().map(Iterator::peekable).collect();
    Box::new(std::iter::from_fn(move || {
        // An error sorts before every key.
        let heads = sources.iter_mut().enumerate().filter_map(|(at, source)| Some((at, source.peek()?)));
        let (least, _) = heads.min_by_key(|(_, head)| head.as_ref().ok().map(|(key, _)| key))?;
        let write = sources[least].next()?;
        if let Ok((key, _)) = &write {
            for older in &mut sources[least + 1..] {
                older.next_if(|head| head.as_ref().is_ok_and(|(other, _)| other == key));
            }
        }
        Some(write)
    }))
}
