//! The keys and values that streams are kept as.

use crate::{Error, Tip};

/// Why the ledger takes no append, if it is sealed.
pub const SEAL: &[u8] = b"s";

/// Live streams have a prefix of their own, so listing them does not slow down as closed ones pile up.
pub fn tips(closed: bool) -> &'static [u8] {
    if closed { b"e" } else { b"l" }
}

pub fn tip(stream: &str, closed: bool) -> Vec<u8> {
    [tips(closed), stream.as_bytes()].concat()
}

pub fn commit(stream: &str, position: u64) -> Vec<u8> {
    [b"c", stream.as_bytes(), b"\0", &position.to_be_bytes()].concat()
}

pub fn commits(stream: &str) -> Vec<u8> {
    [b"c", stream.as_bytes(), b"\0"].concat()
}

pub fn blob(stream: &str, key: &[u8]) -> Vec<u8> {
    [b"b", stream.as_bytes(), b"\0", key].concat()
}

/// The first byte of a blob's value: the rest is the blob, or the hash of the file that holds it.
pub const INLINE: u8 = 0;
pub const IN_FILE: u8 = 1;

pub fn encode_tip(tip: &Tip) -> Vec<u8> {
    [&tip.len.to_be_bytes(), tip.hash.as_slice(), &tip.label].concat()
}

pub fn decode_tip(bytes: &[u8], closed: bool) -> Result<Tip, Error> {
    let decode = || {
        let (len, rest) = bytes.split_first_chunk()?;
        let (hash, label) = rest.split_first_chunk()?;
        Some(Tip { len: u64::from_be_bytes(*len), hash: *hash, closed, label: label.to_vec() })
    };
    decode().ok_or_else(|| Error::Damaged("the end of a stream cannot be read".into()))
}
