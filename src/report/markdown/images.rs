//! The images that change. Those that go from one tag to another together share an entry.

use std::collections::{BTreeMap, BTreeSet};

use super::inline::{code, names};
use crate::model::{ImageChange, Report, Verdict, count};

/// The repositories that make one move, and the units in which they do.
#[derive(Default)]
struct ImageUsers<'a> {
    repositories: BTreeSet<&'a str>,
    units: BTreeSet<&'a str>,
}

pub fn image_entries(report: &Report) -> Vec<String> {
    let mut moves = BTreeMap::<_, ImageUsers<'_>>::new();
    for object in report
        .results
        .iter()
        .filter(|object| object.verdict != Verdict::Skipped)
    {
        for ImageChange { before, after } in &object.images {
            let (repository, tag) = split(after);
            let (from, to) = match before.as_deref().map(split) {
                Some((old_repository, old_tag)) if old_repository == repository => {
                    (Some(old_tag), tag)
                }
                _ => (before.as_deref(), tag),
            };
            let users = moves.entry((from.is_none(), to, from)).or_default();
            users.repositories.insert(repository);
            users.units.insert(&object.unit);
        }
    }

    let mut entries = Vec::new();
    for ((_, to, from), users) in moves {
        let from = from
            .map(|from| format!("{} ", code(from)))
            .unwrap_or_default();
        let units = match Vec::from_iter(users.units)[..] {
            [only] => code(only),
            ref all => count(all.len(), "unit"),
        };
        let repositories = names(&Vec::from_iter(users.repositories));
        entries.push(format!(
            "- {repositories}: {from}→ {} in {units}\n",
            code(to)
        ));
    }
    entries
}

/// The repository, and the tag or digest. A colon before a slash is that of a registry's port.
fn split(image: &str) -> (&str, &str) {
    let name = image.split('@').next().unwrap_or(image);
    let last_part = name.rfind('/').unwrap_or(0);
    match image[last_part..].find([':', '@']) {
        Some(offset) => (
            &image[..last_part + offset],
            &image[last_part + offset + 1..],
        ),
        None => (image, "latest"),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("hub:5000/web:1.2", ("hub:5000/web", "1.2"))]
    #[case("hub:5000/web", ("hub:5000/web", "latest"))]
    #[case("web@sha256:ab", ("web", "sha256:ab"))]
    fn an_image_is_split_at_its_tag(#[case] image: &str, #[case] parts: (&str, &str)) {
        assert_eq!(split(image), parts);
    }
}
