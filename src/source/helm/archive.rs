//! The files in a chart's archive, as Helm reads them.

use std::io::{self, Read};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use tar::{Archive, Builder, Header};

const FILE_MODE: u32 = 0o644;

/// One file of an archive.
pub struct PackedFile {
    /// The chart's own folder comes first.
    pub parts: Vec<String>,
    pub contents: Vec<u8>,
}

/// For an archive that kubevet has packed anew, and so knows to be of a bearable size.
pub fn unzip(packed: &[u8]) -> io::Result<Vec<PackedFile>> {
    unpack(GzDecoder::new(packed))
}

pub fn unpack(tar: impl Read) -> io::Result<Vec<PackedFile>> {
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
pub fn pack(files: &[PackedFile]) -> io::Result<Vec<u8>> {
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
