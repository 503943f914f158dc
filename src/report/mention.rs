//! A finding together with its object, and the texts that several formats make of the two.

use crate::{
    model::{Effect, Finding, ObjectResult, Place, Related, Report, Waived},
    system::files,
};

/// A finding, with the object that it is about. A finding of the whole run has none.
#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub object: Option<&'a ObjectResult>,
    pub finding: &'a Finding,
}

pub fn mentions(report: &Report) -> impl Iterator<Item = Mention<'_>> {
    report
        .all_findings()
        .map(|(object, finding)| Mention { object, finding })
}

/// For the formats that list defects in the code, which a note is not.
pub fn mentions_without_notes(report: &Report) -> impl Iterator<Item = Mention<'_>> {
    mentions(report).filter(|mention| mention.finding.effect != Effect::Note)
}

impl Mention<'_> {
    /// The object, or else the place.
    pub fn subject(&self) -> Option<String> {
        match self.object {
            Some(object) => Some(object.key.to_string()),
            None => self.finding.place.as_ref().map(ToString::to_string),
        }
    }

    /// All that there is to say, for formats that have one text per finding.
    pub fn full_text(&self) -> String {
        let explanation = explanation(self.finding);
        match self.object {
            Some(object) => format!("{}: {explanation}", object.key),
            None => explanation,
        }
    }

    /// Leaves out the line, so that a finding stays the same one when lines are added above it.
    /// GitHub and GitLab store fingerprints, so what goes into one must not change.
    pub fn fingerprint(&self) -> String {
        let finding = self.finding;
        let object = self
            .object
            .map(|object| (&object.unit, object.key.to_string()));
        let file = finding.place_in_template().map(Place::committed_path);
        let rule = finding.rule.name();
        let mut field = finding.field.as_ref().map(ToString::to_string);
        // The field of a denial is only read from its words.
        if finding.rule.is_a_denial() {
            field = None;
        }
        let message = &finding.message;

        files::sha256(format!("{object:?} {file:?} {rule} {field:?} {message}"))
    }
}

/// The message, with the next step and the waiver on lines of their own.
pub fn explanation(finding: &Finding) -> String {
    let mut text = finding.message.clone();
    for Related { relation, place } in &finding.related {
        text += &format!("\n{relation} {}:{}", place.committed_path(), place.line);
    }
    if let Some(hint) = &finding.hint {
        text += &format!("\nnext: {hint}");
    }
    if let Some(waived) = &finding.waived {
        text += &format!("\nwaived: {}", waived.reason);
    }
    text
}

/// " until 2030-01-31", or nothing for a waiver that does not expire.
pub fn until(waived: &Waived) -> String {
    match &waived.expires {
        Some(date) => format!(" until {date}"),
        None => String::new(),
    }
}
