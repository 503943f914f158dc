//! Changed files that are read, and leave all that is rendered from them as it is.

use std::{collections::HashMap, path::PathBuf};

use super::{Discovery, node::inputs_in_checkout, select::renders_the_same, strays::is_document};
use crate::model::{Finding, Rule};

impl Discovery<'_> {
    pub(super) fn report_files_without_effect(&mut self, base: &Discovery<'_>) {
        let Some(changed) = self.loader.changed else {
            return;
        };

        let mut may_have_effect = HashMap::<PathBuf, bool>::new();
        for (id, node) in self
            .nodes
            .iter()
            .filter(|(_, node)| node.is_touched && !node.is_dropped)
        {
            let before = self.counterpart(id, base);
            let is_the_same = before.is_some_and(|before| renders_the_same(node, before));
            let watched = node.draft.watched_paths().cloned();
            for file in inputs_in_checkout(&node.draft).into_iter().chain(watched) {
                *may_have_effect.entry(file).or_default() |= !is_the_same;
            }
        }

        for file in changed.files_so_far() {
            if may_have_effect.get(file) == Some(&false)
                && self.loader.tree.is_file(file)
                && !is_document(file)
            {
                let finding = Finding::note(
                    Rule::NoEffect,
                    "this file changes, but nothing that is rendered from it does",
                )
                .hint("if it is meant to, check its keys and their indentation");
                self.findings.push(finding.at(self.loader.tree.place(file)));
            }
        }
    }
}
