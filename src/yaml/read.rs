//! From a file's text to its documents, with a finding for each one that does not parse.

use std::sync::Arc;

use granit_parser::Marker;
use serde_json::Value;

use super::{
    Contents, Dialect,
    document::{self, AliasBudget, DuplicateKey, ParsedDocument, Unparsed},
    json,
    locate::{may_be_secret, place_of, position_at},
    split::{SEPARATOR, Syntax, split},
};
use crate::model::{
    Finding, Manifest, Origin, Place, Rule, SourceFile, layout::TextPosition, secret::Secrets,
};

/// The documents of a file, unparsed.
pub fn pieces(file: &Arc<SourceFile>) -> Vec<Origin> {
    let pieces = split(&file.text);
    pieces.iter().map(|piece| piece.origin_in(file)).collect()
}

/// The documents of a file as they are, whatever they hold. Empty ones are left out.
pub fn read_documents(file: &Arc<SourceFile>, dialect: Dialect) -> Contents {
    let mut contents = Contents::default();
    let mut budget = AliasBudget::default();
    for piece in split(&file.text) {
        let origin = piece.origin_in(file);
        let parsed = match piece.syntax {
            Syntax::Yaml => parse_yaml(origin.text(), dialect, &mut budget),
            Syntax::Json => json::parse(origin.text()),
            Syntax::BadSeparator => {
                contents.findings.push(bad_separator(&origin));
                continue;
            }
        };

        match parsed {
            Ok(parsed) if parsed.value.is_null() => {}
            Ok(parsed) => contents.manifests.push(with_warnings(parsed, origin)),
            Err(error) if error.is_limit => {
                contents.findings.push(over_limit(error, &origin));
                break;
            }
            Err(error) => contents.findings.push(syntax_error(error, &origin)),
        }
    }
    contents
}

/// The first document of a text that is no file of its own, such as inline values.
pub fn read_value(text: &str) -> Result<Value, String> {
    let file = Arc::new(SourceFile {
        text: text.into(),
        ..SourceFile::default()
    });
    let contents = read_documents(&file, Dialect::Kubectl);

    if let Some(finding) = contents.findings.first() {
        let line = finding.place.as_ref().map_or(1, |place| place.line);
        return Err(format!("line {line}: {}", finding.message));
    }
    let first = contents.manifests.into_iter().next();
    Ok(first.map_or(Value::Null, |document| document.object))
}

fn parse_yaml(
    text: &str,
    dialect: Dialect,
    budget: &mut AliasBudget,
) -> Result<ParsedDocument, Unparsed> {
    let as_yaml = document::parse(text, dialect, budget);

    // For what was meant as JSON, its own parser points closer to the fault.
    if let Err(error) = &as_yaml
        && !error.is_limit
        && json::was_meant(text)
        && let Err(as_json) = json::parse(text)
    {
        return Err(as_json);
    }
    as_yaml
}

fn with_warnings(parsed: ParsedDocument, origin: Origin) -> Manifest {
    let mut findings = Vec::new();
    for duplicate in &parsed.duplicate_keys {
        findings.push(duplicate_key(duplicate, &origin));
    }
    if let Some(end) = parsed.lost_after {
        findings.push(lost_text(end, &origin));
    }

    Manifest {
        findings,
        ..Manifest::new(parsed.value, Some(origin))
    }
}

fn duplicate_key(DuplicateKey { key, at }: &DuplicateKey, origin: &Origin) -> Finding {
    let message = format!("the key `{key}` stands twice, and the last one wins");
    let position = position_at(*at, key.chars().count());
    Finding::warning(Rule::DuplicateKey, without_values(message, origin))
        .hint("remove one of them")
        .at(place_of(position, origin))
}

fn lost_text(end: Marker, origin: &Origin) -> Finding {
    let message = "the document ends here, and what follows is silently left out of the deploy";
    Finding::warning(Rule::ParseError, message)
        .hint("start each document with a `---` line, and end lines with LF or CRLF")
        .at(character_at(end, origin))
}

fn bad_separator(origin: &Origin) -> Finding {
    let position = TextPosition {
        line: 1,
        column: 0,
        length: SEPARATOR.len(),
    };
    let message = "only a comment may follow `---` on its line";
    Finding::error(Rule::ParseError, message)
        .hint("start the document on the next line")
        .at(place_of(position, origin))
}

fn over_limit(error: Unparsed, origin: &Origin) -> Finding {
    Finding::error(Rule::InputLimit, error.message)
        .hint("simplify the file, or --exclude it")
        .at(character_at(error.at, origin))
}

fn syntax_error(error: Unparsed, origin: &Origin) -> Finding {
    let hint = if origin.text().contains("{{") {
        "fix the syntax here; if this is a template, render it first or --exclude it"
    } else {
        "check the indentation, quotes and brackets on this line and the one before"
    };
    Finding::error(Rule::ParseError, without_values(error.message, origin))
        .hint(hint)
        .at(character_at(error.at, origin))
}

/// What a message quotes as a key or a tag may be a Secret's value that has slipped there.
fn without_values(message: String, origin: &Origin) -> String {
    if may_be_secret(origin) {
        return Secrets::default().mask_strictly(&message);
    }
    message
}

fn character_at(marker: Marker, origin: &Origin) -> Place {
    place_of(position_at(marker, 1), origin)
}
