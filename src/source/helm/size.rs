//! Whether Helm can store a revision.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

/// What a Secret or a ConfigMap can hold.
pub const MAX_STORED_BYTES: usize = 1 << 20;

/// The size of a revision once it is zipped and in base64, if that is more than can be stored.
pub fn excessive_size(json: &str) -> Option<usize> {
    let in_base64 = |bytes: usize| bytes.div_ceil(3) * 4;
    if in_base64(json.len()) <= MAX_STORED_BYTES {
        return None;
    }

    let mut zip = GzEncoder::new(Vec::new(), Compression::best());
    zip.write_all(json.as_bytes()).ok()?;
    Some(in_base64(zip.finish().ok()?.len())).filter(|size| *size > MAX_STORED_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_counts_only_once_it_is_zipped() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: String = (0..1_200_000).map(|_| random.alphanumeric()).collect();

        assert_eq!(excessive_size(&"x".repeat(noise.len())), None);
        assert!(excessive_size(&noise).is_some());
    }
}
