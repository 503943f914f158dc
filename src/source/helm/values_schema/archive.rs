//! Packs a chart's archive anew. Two readers of tar can see different files in one archive, so Helm
//! gets one that holds just what kubevet saw.

use std::io::{self, Read};

use flate2::{Compression, read::MultiGzDecoder, write::GzEncoder};
use tar::{Archive, Builder, Header};

use super::{BYTE_ORDER_MARK, ChartSchemas, SCHEMA_FILE, one_deeper};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const FILE_MODE: u32 = 0o644;

struct PackedFile {
    /// The chart's own folder comes first.
    parts: Vec<String>,
    contents: Vec<u8>,
}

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

fn unpack(tar: impl Read) -> io::Result<Vec<PackedFile>> {
    let mut files = Vec::new();
    for entry in Archive::new(tar).entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if kind.is_dir() || kind.is_pax_global_extensions() || entry.path_bytes().ends_with(b"/") {
            continue;
        }
        // Its holes would be filled without counting toward the limit.
        if kind.is_gnu_sparse() {
            return Err(io::Error::other("it has a sparse file"));
        }

        let parts = parts_of(&String::from_utf8_lossy(&entry.path_bytes()));
        let mut contents = Vec::new();
        entry.read_to_end(&mut contents)?;
        files.push(PackedFile { parts, contents });
    }
    Ok(files)
}

/// Helm also takes `\` for a separator, and any first part for the chart's folder.
fn parts_of(name: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for part in name.split(['/', '\\']) {
        match part {
            "" | "." if parts.is_empty() => parts.push("chart".into()),
            "" | "." => {}
            _ => parts.push(part.into()),
        }
    }
    parts
}

/// It fails for a name with `..`, which could stand for any other.
fn pack(files: &[PackedFile]) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for file in files {
        let mut header = Header::new_gnu();
        header.set_size(file.contents.len() as u64);
        header.set_mode(FILE_MODE);

        let name = file.parts.join("/");
        if name.contains('\0') || file.parts.iter().any(|part| part == "..") {
            return Err(io::Error::other("a file in it has no plain name"));
        }
        archive.append_data(&mut header, name, file.contents.as_slice())?;
    }
    archive.into_inner()?.finish()
}

fn unreadable(error: io::Error) -> String {
    format!("the archive of a chart cannot be vetted: {error}")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("web/values.schema.json", "web/values.schema.json")]
    #[case(r"web\values.schema.json", "web/values.schema.json")]
    #[case("web/.//values.schema.json/.", "web/values.schema.json")]
    #[case("./values.schema.json", "chart/values.schema.json")]
    fn a_name_is_read_as_helm_reads_it(#[case] name: &str, #[case] plain: &str) {
        assert_eq!(parts_of(name).join("/"), plain);
    }

    #[test]
    fn a_name_that_goes_up_is_not_packed() {
        let file = PackedFile {
            parts: parts_of("web/values.schema.json/a/.."),
            contents: Vec::new(),
        };
        assert!(pack(&[file]).is_err());
    }
}
