//! "Did you mean …?"

/// A word may have one slip for each so many characters, and a shorter word still has one.
const CHARACTERS_PER_SLIP: usize = 3;

/// The candidate that `given` most likely is a slip for. A tie goes to the first in the alphabet.
pub fn closest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let most_slips = (given.len() / CHARACTERS_PER_SLIP).max(1);

    let mut near = Vec::new();
    for candidate in candidates {
        // The lengths rule most candidates out, and are far cheaper than the distance.
        if candidate.len().abs_diff(given.len()) > most_slips {
            continue;
        }
        let slips = strsim::osa_distance(&given, &candidate.to_lowercase());
        if slips <= most_slips {
            near.push((slips, candidate));
        }
    }

    let (_, nearest) = near.into_iter().min()?;
    Some(nearest)
}

/// A hint that names the closest candidate.
pub fn did_you_mean<'a>(
    given: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    closest(given, candidates).map(|candidate| format!("did you mean `{candidate}`?"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::swapped_letters("replcias", Some("replicas"))]
    #[case::other_case("SELECTOR", Some("selector"))]
    #[case::another_word("template", None)]
    fn only_a_near_miss_gets_a_suggestion(#[case] given: &str, #[case] expected: Option<&str>) {
        assert_eq!(closest(given, ["selector", "replicas"]), expected);
    }
}
