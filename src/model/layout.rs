//! Where the lines and fields of a document stand.

use std::sync::OnceLock;

/// What it takes to place findings in a document without reading it again for each.
#[derive(Debug)]
pub struct Layout {
    /// The byte at which each line starts.
    pub line_starts: Vec<usize>,
    pub may_be_secret: bool,
    /// Made when the first field is sought. A document that does not parse has no fields.
    pub fields: OnceLock<Fields>,
}

/// The parts of one node of a document.
#[derive(Debug)]
pub enum Fields {
    None,
    /// In the order of the keys, and equal keys in that of the text.
    Map(Box<[(Box<str>, Field)]>),
    List(Box<[Field]>),
}

/// An entry of a map, or an item of a list.
#[derive(Debug)]
pub struct Field {
    pub position: TextPosition,
    pub inner: Fields,
}

/// A stretch of one line of a document, counted in characters.
#[derive(Clone, Copy, Debug)]
pub struct TextPosition {
    /// From 1.
    pub line: usize,
    /// From 0.
    pub column: usize,
    pub length: usize,
}
