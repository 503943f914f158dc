//! From a file's bytes to its text.

/// Far above real manifests: all the CRDs of a large operator come to a few megabytes.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

const BYTE_ORDER_MARK: char = '\u{FEFF}';

/// A file holds a byte that is no text.
#[derive(Debug, PartialEq, Eq)]
pub struct NotText {
    /// Where the first such byte is.
    pub line: usize,
}

impl NotText {
    fn after(text: &[u8]) -> Self {
        let line_ends = text.iter().filter(|byte| **byte == b'\n').count();
        Self {
            line: line_ends + 1,
        }
    }
}

/// Accepts UTF-8, and UTF-16 with a byte order mark, which is what PowerShell's `>` writes.
pub fn decode(bytes: Vec<u8>) -> Result<String, NotText> {
    let mut text = match bytes.as_slice() {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    if text.starts_with(BYTE_ORDER_MARK) {
        text.remove(0);
    }

    if let Some((before, _)) = text.split_once('\0') {
        return Err(NotText::after(before.as_bytes()));
    }
    Ok(text)
}

fn utf8(bytes: Vec<u8>) -> Result<String, NotText> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = error.utf8_error().valid_up_to();
        NotText::after(&error.as_bytes()[..valid])
    })
}

fn utf16(bytes: &[u8], code_unit: fn([u8; 2]) -> u16) -> Result<String, NotText> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let units: Vec<u16> = pairs.iter().copied().map(code_unit).collect();
    match String::from_utf16(&units) {
        Ok(text) if odd_byte.is_empty() => Ok(text),
        _ => Err(NotText { line: 1 }),
    }
}
