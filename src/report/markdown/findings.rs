//! The comment's entry for one cause.

use super::{
    CommentPage,
    inline::{code, names, prose},
};
use crate::{
    model::{Place, Related, count},
    report::{
        groups::{CauseGroup, Topic},
        mention::{Mention, until},
        text::url_path,
    },
};

const REJECTED_OBJECTS_NAMED: usize = 10;
const OTHER_OBJECTS_NAMED: usize = 3;

pub fn group_entry(group: &CauseGroup<'_>, page: &CommentPage) -> String {
    let finding = group.finding();
    let rule = finding.rule.name();

    let mut lines = vec![format!("**{rule}**: {}", prose(&finding.message))];
    if !group.variants.is_empty() {
        lines.push(format!("The like for {}", names(&group.variants)));
    }
    lines.extend(member_lines(group, page));
    if let Some(waived) = &finding.waived {
        let reason = prose(&waived.reason);
        lines.push(format!("_Waived{}:_ {reason}", until(waived)));
    }
    if let Some(hint) = &finding.hint {
        lines.push(format!("_Next:_ {}", prose(hint)));
    }

    // A backslash breaks the line without ending the list's item.
    format!("- {}\n", lines.join("\\\n  "))
}

fn member_lines(group: &CauseGroup<'_>, page: &CommentPage) -> Vec<String> {
    let members = group.members_worth_naming();
    let most_named = match group.topic() {
        Topic::Rejected => REJECTED_OBJECTS_NAMED,
        _ => OTHER_OBJECTS_NAMED,
    };

    let named = members.iter().take(most_named);
    let mut lines: Vec<String> = named
        .filter_map(|member| member_line(member, page))
        .collect();

    if members.len() > most_named {
        let more = members.len() - most_named;
        let all = match group.members.first().object {
            Some(_) => count(members.len(), "object"),
            None => count(members.len(), "place"),
        };
        lines.push(format!("And in {more} more, {all} in all"));
    }
    lines
}

fn member_line(member: &Mention<'_>, page: &CommentPage) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(object) = member.object {
        parts.push(code(&object.key.to_string()));
    }
    if let Some(place) = &member.finding.place {
        parts.push(link(place, page));
    }

    if parts.is_empty() {
        return None;
    }

    let mut line = format!("In {}", parts.join(" at "));
    for Related { relation, place } in &member.finding.related {
        line += &format!("; {} {}", prose(&relation.to_string()), link(place, page));
    }
    Some(line)
}

fn link(place: &Place, page: &CommentPage) -> String {
    let line = place.line;
    let text = code(&format!("{}:{line}", place.committed_path()));

    match (&page.files_url, &place.repo_path) {
        (Some(files), Some(path)) => format!("[{text}]({files}/{}#L{line})", url_path(path)),
        _ => text,
    }
}
