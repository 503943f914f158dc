//! Packs a chart's archive anew. Two readers of tar can see different files in one archive, so Helm
//! gets one that holds just what kubevet saw.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::{BYTE_ORDER_MARK, ChartSchemas, SCHEMA_FILE, one_deeper};
use crate::source::helm::archive::{pack, unpack};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

impl ChartSchemas {
    /// The archive that Helm gets in place of `packed`. What is no archive is Helm's to report.
    pub(super) fn confine_archive(
        &mut self,
        packed: &[u8],
        depth: usize,
    ) -> Result<Option<Vec<u8>>, String> {
        let packed = packed.strip_prefix(BYTE_ORDER_MARK).unwrap_or(packed);
        if !packed.starts_with(GZIP_MAGIC) {
            return Ok(None);
        }

        let limit = self.bytes_left + 1;
        let mut unzipped = MultiGzDecoder::new(packed).take(limit);
        let unpacked = unpack(&mut unzipped);
        self.spend(limit - unzipped.limit())?;
        let mut files = unpacked.map_err(unreadable)?;

        for file in &mut files {
            let edited = match file.parts.as_slice() {
                [.., name] if name == SCHEMA_FILE => self.confine_schema(&file.contents)?,
                [.., folder, _] if folder == "charts" => {
                    self.confine_archive(&file.contents, one_deeper(depth)?)?
                }
                _ => None,
            };
            if let Some(edited) = edited {
                file.contents = edited;
            }
        }
        pack(&files).map(Some).map_err(unreadable)
    }
}

fn unreadable(error: io::Error) -> String {
    format!("the archive of a chart cannot be vetted: {error}")
}
