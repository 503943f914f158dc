//! Adapts a parsed template to where the engine differs from Go's.

use gotmpl::parse::{ActionNode, CommandNode, Expr, ListNode, Node, PipeNode, TextNode};

use super::Flavor;

/// Like `index`, for a map of strings, in which a missing key gives the empty one.
pub const INDEX_OF_TEXTS: &str = "indexOfTexts";

/// Ends each pipeline whose value is printed.
pub const AS_PRINTED: &str = "asPrinted";

/// These alter the map that they are given.
const MUTATORS: [&str; 6] = [
    "set",
    "unset",
    "merge",
    "mergeOverwrite",
    "mustMerge",
    "mustMergeOverwrite",
];

/// A call that keeps a template from being run.
pub enum Unusable {
    /// Go refuses it even in a branch that is never taken.
    UnknownFunction(String),
    /// Its only effect is on a map that no variable holds.
    MutationInPlace(String),
}

/// Each write is a step, so with an empty one beside each node, what prints nothing counts too.
pub fn adapt(list: &mut ListNode, flavor: &Flavor) -> Result<(), Unusable> {
    let empty = Node::Text(TextNode {
        pos: list.pos,
        text: "".into(),
    });

    let mut nodes = vec![empty.clone()];
    for mut node in list.nodes.drain(..) {
        match &mut node {
            Node::Action(action) => {
                adapt_pipe(&mut action.pipe, flavor)?;
                nodes.extend(split_off_mutation(action)?);
                if action.pipe.decl.is_empty() {
                    let args = vec![Expr::Identifier(action.pos, AS_PRINTED.into())];
                    action.pipe.commands.push(CommandNode {
                        pos: action.pos,
                        args,
                    });
                }
            }
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                adapt_pipe(&mut branch.pipe, flavor)?;
                adapt(&mut branch.body, flavor)?;
                if let Some(otherwise) = &mut branch.else_body {
                    adapt(otherwise, flavor)?;
                }
            }
            Node::Template(call) => {
                if let Some(pipe) = &mut call.pipe {
                    adapt_pipe(pipe, flavor)?;
                }
            }
            Node::List(inner) => adapt(inner, flavor)?,
            _ => {}
        }
        nodes.extend([node, empty.clone()]);
    }
    list.nodes = nodes;
    Ok(())
}

fn adapt_pipe(pipe: &mut PipeNode, flavor: &Flavor) -> Result<(), Unusable> {
    for command in &mut pipe.commands {
        for argument in &mut command.args {
            adapt_expression(argument, flavor)?;
        }
        if let [Expr::Identifier(_, name), map, _key] = &mut command.args[..]
            && name == "index"
            && is_map_of_texts(map, flavor)
        {
            *name = INDEX_OF_TEXTS.into();
        }
    }
    Ok(())
}

fn adapt_expression(expression: &mut Expr, flavor: &Flavor) -> Result<(), Unusable> {
    match expression {
        Expr::Identifier(_, name) if !flavor.has_function(name) => {
            Err(Unusable::UnknownFunction(name.to_string()))
        }
        Expr::Pipe(_, pipe) => adapt_pipe(pipe, flavor),
        Expr::Chain(_, inner, _) => adapt_expression(inner, flavor),
        _ => Ok(()),
    }
}

fn is_map_of_texts(expression: &Expr, flavor: &Flavor) -> bool {
    let (Expr::Field(_, fields) | Expr::Variable(_, _, fields)) = expression else {
        return false;
    };
    flavor.maps_of_texts.iter().any(|path| fields == path)
}

/// The engine's values cannot be altered. So `$_ := set $map …` becomes `$map = set $map …`, which
/// is returned, and then `$_ := $map`.
fn split_off_mutation(action: &mut ActionNode) -> Result<Option<Node>, Unusable> {
    let pos = action.pos;
    let first = &mut action.pipe.commands[0];
    let [Expr::Identifier(_, function), map, _, ..] = &first.args[..] else {
        return Ok(None);
    };
    if !MUTATORS.contains(&function.as_str()) {
        return Ok(None);
    }

    match map {
        Expr::Variable(_, variable, fields) if fields.is_empty() => {
            let pipe = PipeNode {
                pos,
                decl: vec![variable.clone()],
                is_assign: true,
                commands: vec![first.clone()],
            };
            *first = CommandNode {
                pos,
                args: vec![map.clone()],
            };
            Ok(Some(Node::Action(ActionNode { pos, pipe })))
        }
        _ if action.pipe.decl == ["$_"] => Err(Unusable::MutationInPlace(function.to_string())),
        _ => Ok(None),
    }
}
