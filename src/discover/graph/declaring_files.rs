//! Follows the files that declare units without being manifests, such as helmfiles.

use std::{collections::BTreeSet, rc::Rc};

use serde_json::json;

use super::{Discovery, Node, coverage};
use crate::{
    deployer::FileDeclarer,
    discover::bare::{BareUnit, DeclaringFile},
};

impl Discovery<'_> {
    /// Each is a root without objects, so that whatever else deploys it takes its place.
    pub(super) async fn follow_declaring_files(&mut self, files: Vec<DeclaringFile>) {
        for DeclaringFile { declarer, root } in files {
            self.follow_file(declarer, root).await;
        }
    }

    async fn follow_file(&mut self, declarer: &dyn FileDeclarer, root: BareUnit) {
        let path = root.file.clone().unwrap_or_default();
        let root = self.nodes.add(Node::bare(root, &self.loader));

        // An earlier one may include it.
        let mut without_objects = BTreeSet::from([root]);
        coverage::retain_undeclared(&self.nodes, &mut without_objects);
        if without_objects.is_empty() {
            return;
        }

        let key = declarer.key(&path);
        let by = Rc::new(json!({
            "apiVersion": format!("{}/v1", key.group),
            "kind": key.kind,
            "metadata": {"name": key.name},
        }));
        let drafts = declarer.declare(&path, &self.context(root, None)).await;
        for draft in drafts {
            let is_generator = draft.unit.is_generator;
            let node = Node::declared(draft, root, by.clone(), &self.loader);
            let id = self.nodes.add(node);
            if is_generator {
                without_objects.insert(id);
            }
        }
        // Until a unit is rendered, it may hold anything.
        self.render_batch(without_objects, None).await;
    }
}
