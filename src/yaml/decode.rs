//! From a file's bytes to its text.

/// Far above real manifests: all the CRDs of a large operator come to a few megabytes.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// Accepts UTF-8, and UTF-16 with a byte order mark, which is what PowerShell's `>` writes.
/// The error is the line of the first byte that is not text.
pub fn decode(bytes: Vec<u8>) -> Result<String, usize> {
    let line_after = |text: &[u8]| 1 + text.iter().filter(|byte| **byte == b'\n').count();
    let mut text = match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes).ok_or(1usize)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes).ok_or(1usize)?,
        _ => String::from_utf8(bytes)
            .map_err(|bad| line_after(&bad.as_bytes()[..bad.utf8_error().valid_up_to()]))?,
    };
    if text.starts_with('\u{FEFF}') {
        text.remove(0);
    }
    match text.find('\0') {
        Some(at) => Err(line_after(&text.as_bytes()[..at])),
        None => Ok(text),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .ok()
}
