//! Parses a text with `${…}` in it. Flux's grammar is like that of bash, but smaller and stricter.

/// Of expressions within expressions.
pub const MAX_DEPTH: usize = 16;
/// Of the name that an error quotes.
const MAX_QUOTED_LENGTH: usize = 40;

/// Each comes before those that it starts with.
const OPERATORS: [(&str, Operator); 20] = [
    (":=", Operator::Default),
    (":-", Operator::Default),
    (":?", Operator::Default),
    (":+", Operator::Default),
    ("=", Operator::Default),
    (":", Operator::Substring),
    ("^,", Operator::Plain),
    (",^", Operator::Plain),
    ("^^", Operator::Upper(Reach::Most)),
    ("^", Operator::Upper(Reach::Least)),
    (",,", Operator::Lower(Reach::Most)),
    (",", Operator::Lower(Reach::Least)),
    ("##", Operator::StripStart(Reach::Most)),
    ("#", Operator::StripStart(Reach::Least)),
    ("%%", Operator::StripEnd(Reach::Most)),
    ("%", Operator::StripEnd(Reach::Least)),
    ("//", Operator::Replace(Reach::Most)),
    ("/#", Operator::ReplaceStart),
    ("/%", Operator::ReplaceEnd),
    ("/", Operator::Replace(Reach::Least)),
];

/// A part of a text, or one operand.
pub enum Term<'a> {
    Literal(String),
    Expression(Expression<'a>),
}

/// One `${…}`.
pub struct Expression<'a> {
    pub name: &'a str,
    pub operator: Operator,
    /// Those of a default are the parts of one text.
    pub operands: Vec<Term<'a>>,
}

/// What an expression does to the value of its variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Plain,
    Length,
    /// Unlike in bash, `:?` and `:+` give a default too.
    Default,
    Substring,
    Upper(Reach),
    Lower(Reach),
    StripStart(Reach),
    StripEnd(Reach),
    Replace(Reach),
    ReplaceStart,
    ReplaceEnd,
}

/// A single operator takes the first letter or match, or the shortest. A doubled one takes all, or
/// the longest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Least,
    Most,
}

/// It quotes only the name, since the rest may be a secret value.
#[derive(Debug, thiserror::Error)]
#[error("`${{{name}…` is no valid expression: {flaw}")]
pub struct BadExpression {
    name: String,
    pub flaw: Flaw,
}

/// What is wrong with an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it does not start with a name")]
    NoName,
    #[error("a closing brace or an operator such as `:-` must follow the name")]
    NoOperator,
    #[error("its operator lacks an operand")]
    NoOperand,
    #[error("its closing brace is missing, or comes too late")]
    NotClosed,
    #[error("its length is negative")]
    NegativeLength,
    /// Flux has no such limit.
    #[error("it is nested more than {MAX_DEPTH} deep")]
    TooDeep,
}

impl BadExpression {
    pub fn new(name: &str, flaw: Flaw) -> Self {
        let name = name.chars().take(MAX_QUOTED_LENGTH).collect();
        Self { name, flaw }
    }

    /// In a Secret, even the name may be a piece of a value.
    pub fn without_quote(&self) -> String {
        Self::new("", self.flaw).to_string()
    }
}

pub fn parse(text: &str) -> Result<Vec<Term<'_>>, BadExpression> {
    let mut parser = ExpressionParser {
        rest: text,
        name: "",
        depth: 0,
    };
    let mut terms = Vec::new();
    while !parser.rest.is_empty() {
        terms.push(parser.term(&[], ESCAPES_OF_TEXT)?);
    }
    Ok(terms)
}

// Each of these stands for its second character.
const ESCAPES_OF_TEXT: &[&str] = &["$$"];
const ESCAPES_OF_REPLACEMENT: &[&str] = &["$$", r"\/", r"\\"];

struct ExpressionParser<'a> {
    rest: &'a str,
    /// Of the innermost expression that is open.
    name: &'a str,
    depth: usize,
}

impl<'a> ExpressionParser<'a> {
    /// One expression, or else the text up to the next one or to one of `ends`.
    fn term(&mut self, ends: &[char], escapes: &[&str]) -> Result<Term<'a>, BadExpression> {
        if self.skip("${") {
            return self.expression().map(Term::Expression);
        }

        let mut literal = String::new();
        while let Some(next) = self.rest.chars().next() {
            if let Some(escape) = escapes.iter().find(|escape| self.skip(escape)) {
                literal += &escape[1..];
            } else if ends.contains(&next) || self.rest.starts_with("${") {
                break;
            } else {
                literal.push(next);
                self.rest = &self.rest[next.len_utf8()..];
            }
        }
        match (literal.as_str(), self.rest) {
            ("", "") => Err(self.bad(Flaw::NotClosed)),
            ("", _) => Err(self.bad(Flaw::NoOperand)),
            _ => Ok(Term::Literal(literal)),
        }
    }

    /// What follows `${`.
    fn expression(&mut self) -> Result<Expression<'a>, BadExpression> {
        let outer_name = self.name;
        let wants_length = self.skip("#");
        let name = self.read_name()?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.bad(Flaw::TooDeep));
        }

        let operator = if wants_length {
            Operator::Length
        } else {
            self.operator()?
        };
        let operands = self.operands(operator)?;
        if !self.skip("}") {
            return Err(self.bad(Flaw::NotClosed));
        }

        self.depth -= 1;
        self.name = outer_name;
        Ok(Expression {
            name,
            operator,
            operands,
        })
    }

    fn read_name(&mut self) -> Result<&'a str, BadExpression> {
        let ends_it = |character: char| !character.is_alphanumeric() && character != '_';
        let length = self.rest.find(ends_it).unwrap_or(self.rest.len());
        (self.name, self.rest) = self.rest.split_at(length);
        if self.name.is_empty() {
            return Err(self.bad(Flaw::NoName));
        }
        Ok(self.name)
    }

    fn operator(&mut self) -> Result<Operator, BadExpression> {
        if self.is_at_the_brace() {
            return Ok(Operator::Plain);
        }
        match OPERATORS.iter().find(|(sign, _)| self.skip(sign)) {
            Some((_, operator)) => Ok(*operator),
            None => Err(self.bad(Flaw::NoOperator)),
        }
    }

    /// Only a default may mix text and expressions in one operand.
    fn operands(&mut self, operator: Operator) -> Result<Vec<Term<'a>>, BadExpression> {
        let mut operands = Vec::new();
        match operator {
            Operator::Plain | Operator::Length | Operator::Upper(_) | Operator::Lower(_) => {}
            Operator::Default => {
                while !self.is_at_the_brace() {
                    operands.push(self.term(&['}'], &[])?);
                }
            }
            Operator::StripStart(_) | Operator::StripEnd(_) => {
                operands.push(self.term(&['}'], &[])?);
            }
            Operator::Substring => {
                operands.push(self.term(&[':', '}'], &[])?);
                if self.skip_all(':') {
                    operands.push(self.term(&['}'], &[])?);
                }
            }
            Operator::Replace(_) | Operator::ReplaceStart | Operator::ReplaceEnd => {
                operands.push(self.term(&['/'], ESCAPES_OF_REPLACEMENT)?);
                if !self.skip_all('/') {
                    return Err(self.bad(Flaw::NoOperand));
                }
                if !self.is_at_the_brace() {
                    operands.push(self.term(&['}'], ESCAPES_OF_REPLACEMENT)?);
                }
            }
        }
        Ok(operands)
    }

    fn is_at_the_brace(&self) -> bool {
        self.rest.starts_with('}')
    }

    /// Returns whether it was there.
    fn skip(&mut self, start: &str) -> bool {
        let after = self.rest.strip_prefix(start);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    /// Several separators in a row count as one.
    fn skip_all(&mut self, separator: char) -> bool {
        let is_there = self.rest.starts_with(separator);
        self.rest = self.rest.trim_start_matches(separator);
        is_there
    }

    fn bad(&self, flaw: Flaw) -> BadExpression {
        BadExpression::new(self.name, flaw)
    }
}
