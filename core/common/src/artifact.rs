//! What a completed step hands downstream.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

/// The most bytes in an artifact, a brief or a provided value.
pub const LARGEST_VALUE: usize = 64 << 20;

/// A step's product.
#[derive(Debug, Clone, Default)]
pub enum Artifact {
    /// Nothing, as after an accepted gap.
    #[default]
    Null,
    /// Output, byte for byte as it was printed.
    Text(Vec<u8>),
    /// Any other value.
    Json(Box<RawValue>),
}

impl Artifact {
    /// A value as JSON.
    pub fn of(value: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::value::to_raw_value(value).map(Self::from)
    }

    /// Reads it as a `T`. Text reads as a string, or else as the JSON that it spells.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        match self {
            Self::Null | Self::Json(_) => serde_json::from_slice(self.bytes()),
            Self::Text(bytes) => T::deserialize(serde_json::to_value(self)?)
                .or_else(|error| serde_json::from_slice(bytes).map_err(|_| error)),
        }
    }

    /// As text: output as it was printed, a JSON string as it reads, and anything else as JSON.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.string().as_deref().unwrap_or(self.bytes())).into_owned()
    }

    /// The bytes of output, or those that a JSON string stands for.
    pub fn string(&self) -> Option<Vec<u8>> {
        match self {
            Self::Null => None,
            Self::Text(bytes) => Some(bytes.clone()),
            Self::Json(json) => crate::json::bytes(json.get()),
        }
    }

    /// Its form in a file: output as it was printed, anything else as JSON.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Null => b"null",
            Self::Text(bytes) => bytes,
            Self::Json(json) => json.get().as_bytes(),
        }
    }
}

impl From<Box<RawValue>> for Artifact {
    fn from(json: Box<RawValue>) -> Self {
        if json.get() == "null" { Self::Null } else { Self::Json(json) }
    }
}

impl PartialEq for Artifact {
    fn eq(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other) && self.bytes() == other.bytes()
    }
}

/// Text becomes a JSON string.
impl Serialize for Artifact {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Text(bytes) => serializer.serialize_str(&String::from_utf8_lossy(bytes)),
            Self::Json(json) => json.serialize(serializer),
        }
    }
}
