//! Messages to bytes and back: the only place that knows bincode.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::limits::FRAME_BYTES;

/// bincode's limit counts bytes after decoding, and a varint can decode to eight times its size.
const DECODED_BYTES: usize = 8 * FRAME_BYTES;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CodecError {
    #[error("a message of {0} bytes is over the limit of {FRAME_BYTES}")]
    TooLarge(usize),
    #[error("malformed message: {0}")]
    Malformed(String),
}

pub fn encode<T: Serialize>(message: &T) -> Result<Vec<u8>, CodecError> {
    let bytes = bincode::serde::encode_to_vec(message, bincode::config::standard())
        .map_err(|error| CodecError::Malformed(error.to_string()))?;
    within_limit(&bytes)?;
    Ok(bytes)
}

/// Decodes a message that fills `bytes` exactly.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, CodecError> {
    match decode_prefix(bytes)? {
        (message, []) => Ok(message),
        (_, rest) => Err(CodecError::Malformed(format!("{} bytes left over", rest.len()))),
    }
}

/// Decodes the message at the start of `bytes`, and returns what follows it.
pub(crate) fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), CodecError> {
    within_limit(bytes)?;
    let config = bincode::config::standard().with_limit::<DECODED_BYTES>();
    let (message, used) = bincode::serde::decode_from_slice(bytes, config)
        .map_err(|error| CodecError::Malformed(error.to_string()))?;
    Ok((message, &bytes[used..]))
}

fn within_limit(bytes: &[u8]) -> Result<(), CodecError> {
    if bytes.len() > FRAME_BYTES { Err(CodecError::TooLarge(bytes.len())) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_of_a_huge_string_is_refused_before_allocating() {
        let claim = [253, 0, 0, 0, 0, 0, 0, 0, 0x40];
        assert!(matches!(decode::<String>(&claim), Err(CodecError::Malformed(_))));
    }

    #[test]
    fn trailing_bytes_are_an_error() {
        assert_eq!(decode::<u8>(&[1]), Ok(1));
        assert!(decode::<u8>(&[1, 2]).is_err());
    }

    #[test]
    fn an_oversized_message_is_not_sent() {
        assert!(matches!(encode(&vec![0u8; FRAME_BYTES]), Err(CodecError::TooLarge(_))));
    }
}
