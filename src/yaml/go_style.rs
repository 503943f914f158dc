//! Writes YAML in the layout of Go's library, for text that a template then edits. There the
//! indentation and the quotes decide what the result means.

use serde_json::Value;

use super::read_value;

const INDENT: usize = 2;
/// A text that starts with one of these needs quotes.
const INDICATORS: &str = "#,[]{}&*!|>'\"%@` ";

/// Unlike Go's library, it folds no long line.
pub fn write_as_go_does(value: &Value) -> String {
    let mut text = String::new();
    write_node(&mut text, value, 0);
    text
}

/// Its first line goes on from where `text` ends. Further ones start at `column`.
fn write_node(text: &mut String, value: &Value, column: usize) {
    let margin = " ".repeat(column);
    let margin_of = |index: usize| if index == 0 { "" } else { margin.as_str() };
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, child)) in map.iter().enumerate() {
                *text += &format!("{}{}:", margin_of(index), on_one_line(key));
                write_value_of_key(text, child, column);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                *text += &format!("{}- ", margin_of(index));
                write_node(text, item, column + INDENT);
            }
        }
        Value::String(lines) if fits_a_block(lines) => write_block(text, lines, column.max(INDENT)),
        Value::String(line) => *text += &format!("{}\n", on_one_line(line)),
        other => *text += &format!("{other}\n"),
    }
}

/// A list is not indented below its key.
fn write_value_of_key(text: &mut String, value: &Value, key_column: usize) {
    let column = match value {
        Value::Object(map) if !map.is_empty() => key_column + INDENT,
        Value::Array(items) if !items.is_empty() => key_column,
        _ => {
            text.push(' ');
            return write_node(text, value, key_column + INDENT);
        }
    };
    *text += &format!("\n{}", " ".repeat(column));
    write_node(text, value, column);
}

fn fits_a_block(text: &str) -> bool {
    let is_special = |character: char| character.is_control() && character != '\n';
    text.contains('\n')
        && !text.contains(is_special)
        && !text.contains(" \n")
        && !text.ends_with(' ')
}

fn write_block(text: &mut String, lines: &str, column: usize) {
    text.push('|');
    if lines.starts_with([' ', '\n']) {
        *text += &INDENT.to_string();
    }
    match lines.strip_suffix('\n') {
        None => text.push('-'),
        Some(rest) if rest.is_empty() || rest.ends_with('\n') => text.push('+'),
        Some(_) => {}
    }
    text.push('\n');

    for line in lines.lines() {
        let column = if line.is_empty() { 0 } else { column };
        *text += &format!("{}{line}\n", " ".repeat(column));
    }
}

fn on_one_line(text: &str) -> String {
    let starts_like_syntax = text.starts_with(|first| INDICATORS.contains(first))
        || ["- ", "? ", "---", "..."]
            .iter()
            .any(|start| text.starts_with(start));
    let holds_syntax = text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']);

    if text.contains(char::is_control) {
        Value::from(text).to_string()
    } else if starts_like_syntax || holds_syntax {
        format!("'{}'", text.replace('\'', "''"))
    } else if text != "<<" && read_value(text).is_ok_and(|read| read == text) {
        text.into()
    } else {
        Value::from(text).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::system::{files, program};

    fn sample() -> Value {
        json!({
            "apiVersion": "example.com/v1",
            "kind": "Sample",
            "metadata": {"name": "a", "labels": {"a": "b"}},
            "blocks": ["a\nb", "a\n\nb\n", " a\n", "a\n\n", "a \nb", "a\tb"],
            "empty": [{}, [], "", null],
            "maps": [{"a": {"b": [[1, 2], 0.5]}, "c": "x\ny"}],
            "plain": ["<< inputs.a | quote >>", "a-<< get inputs \"b\" >>", "-a", "a:b", "it's"],
            "quoted": ["<< f \"a: b\" >>", "*.<< a >>", "'a'", "a #b", "a:", "1", "true", "no"],
        })
    }

    #[test]
    fn what_is_written_reads_back_the_same() {
        assert_eq!(read_value(&write_as_go_does(&sample())), Ok(sample()));
    }

    #[test]
    fn the_layout_is_that_of_kubectl() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("sample.json");
        files::write(&file, sample().to_string()).unwrap();

        let output = program::command("kubectl")
            .args(["label", "--local", "a=b", "--output=yaml", "--filename"])
            .arg(file)
            .env("KUBECONFIG", "/dev/null")
            .output()
            .unwrap();

        assert_eq!(
            write_as_go_does(&sample()),
            String::from_utf8(output.stdout).unwrap()
        );
    }
}
