//! `.kubevet.yaml`. It comes with the change, so its paths are confined to the repository like any other of the change.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::options::Shared;
use crate::{
    deployer::clusters::Mapping,
    k8s::schema::{self, Problem},
    model::{Effect, FieldPath, Finding, Gate, Object, Rule},
    repo::tree::Tree,
    report::waivers::Waiver,
    yaml::{self, Dialect},
};

pub const FILE_NAME: &str = ".kubevet.yaml";
const SCHEMA: &str = include_str!("../../kubevet.schema.json");

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Config {
    #[serde(flatten)]
    pub shared: Shared,
    pub paths: Vec<PathBuf>,
    pub context: Option<String>,
    pub clusters: Vec<Mapping>,
    pub waivers: Vec<Waiver>,
    pub on_unreachable: Option<Gate>,
}

impl Config {
    /// `explicit` is `--config`. The paths in the result are canonical, and in the checkout, not in `tree`'s copy.
    pub fn read(tree: &Tree, explicit: Option<&Path>) -> Result<Self, Vec<Finding>> {
        let file = match explicit {
            Some(path) => {
                crate::discover::read_stream(std::fs::File::open(path), &path.display().to_string())
            }
            None if tree.is_file(FILE_NAME.as_ref()) => {
                tree.read_reference(Path::new(""), FILE_NAME)
            }
            None => return Ok(Self::default()),
        };
        let contents = file.map_or_else(
            |finding| (*finding).into(),
            |file| yaml::read_documents(&file, Dialect::Kubectl),
        );
        let document = contents.manifests.into_iter().next();
        let (mut value, origin, duplicates) = document
            .map(|it| (it.object, it.origin, it.findings))
            .unwrap_or_default();
        // A key with nothing after it, such as a list whose entries are all commented out, is as good as absent.
        value
            .as_object_mut()
            .into_iter()
            .for_each(|map| map.retain(|_, value| !value.is_null()));
        let mut findings = [contents.findings, duplicates].concat();
        let config = if findings.is_empty() && !value.is_null() {
            Self::parse(&value, tree)
                .map_err(|found| findings = found)
                .ok()
        } else {
            None
        };
        yaml::place_findings(&mut findings, origin.as_ref());
        let as_usage = |finding: Finding| Finding {
            rule: Rule::Usage,
            ..finding.with_effect(Effect::NoVerdict)
        };
        if findings.is_empty() {
            Ok(config.unwrap_or_default())
        } else {
            Err(findings.into_iter().map(as_usage).collect())
        }
    }

    fn parse(value: &Value, tree: &Tree) -> Result<Self, Vec<Finding>> {
        let schema = serde_json::from_str(SCHEMA).expect("the schema is JSON");
        let violations = schema::check_document(&schema, value);
        let mut findings: Vec<_> = violations
            .iter()
            .map(|violation| match (violation.problem, &violation.hint) {
                (Problem::Unknown, None) => violation.finding().hint(
                    "remove it; credentials, servers, programs and outputs can be set only by flags and variables",
                ),
                _ => violation.finding(),
            })
            .collect();
        for (index, waiver) in value
            .list("waivers")
            .iter()
            .enumerate()
            .filter(|_| violations.is_empty())
        {
            let error = Waiver::deserialize(waiver).err();
            findings.extend(error.map(|error| {
                Finding::error(Rule::Usage, error.to_string())
                    .hint("correct this waiver")
                    .field(FieldPath::of("waivers").index(index))
            }));
        }
        if !findings.is_empty() {
            return Err(findings);
        }
        let mut config = Self::deserialize(value)
            .map_err(|error| vec![Finding::error(Rule::Usage, error.to_string())])?;
        let Shared { values, canary, .. } = &mut config.shared;
        let keyed = config
            .paths
            .iter_mut()
            .map(|path| ("paths", path))
            .chain(values.iter_mut().map(|path| ("values", path)));
        for (key, path) in keyed.chain(canary.iter_mut().map(|path| ("canary", path))) {
            *path = tree.in_checkout(
                &tree
                    .resolve(Path::new(""), &path)
                    .map_err(|finding| vec![finding.field(FieldPath::of(key))])?
                    .real,
            );
        }
        Ok(config)
    }
}

impl Shared {
    /// Fills in from the file what no flag or variable has set.
    pub fn or(self, file: Self) -> Self {
        fn list<T>(given: Vec<T>, file: Vec<T>) -> Vec<T> {
            if given.is_empty() { file } else { given }
        }
        // The file's options for one deployer make no sense once the command line has chosen another.
        let overrules = self
            .deployer
            .or(self.named_deployer())
            .is_some_and(|given| Some(given) != file.named_deployer());
        let file = match overrules {
            true => Self {
                deployer: None,
                sync_options: Vec::new(),
                migrate_manager: None,
                server_side: None,
                force_conflicts: None,
                ..file
            },
            false => file,
        };
        Self {
            namespace: self.namespace.or(file.namespace),
            create_namespace: self.create_namespace.or(file.create_namespace),
            deployer: self.deployer.or(file.deployer),
            sync_options: list(self.sync_options, file.sync_options),
            migrate_manager: self.migrate_manager.or(file.migrate_manager),
            server_side: self.server_side.or(file.server_side),
            force_conflicts: self.force_conflicts.or(file.force_conflicts),
            field_manager: self.field_manager.or(file.field_manager),
            exclude: [file.exclude, self.exclude].concat(),
            values: list(self.values, file.values),
            release_name: self.release_name.or(file.release_name),
            repo_urls: [file.repo_urls, self.repo_urls].concat(),
            apps_from_cluster: self.apps_from_cluster.or(file.apps_from_cluster),
            stand_in_namespace: self.stand_in_namespace.or(file.stand_in_namespace),
            rehearse: self.rehearse.or(file.rehearse),
            no_pod_probes: self.no_pod_probes.or(file.no_pod_probes),
            node_port_range: self.node_port_range.or(file.node_port_range),
            max_object_bytes: self.max_object_bytes.or(file.max_object_bytes),
            canary: self.canary.or(file.canary),
            on_fallback: self.on_fallback.or(file.on_fallback),
            on_unchecked: self.on_unchecked.or(file.on_unchecked),
            on_warning: self.on_warning.or(file.on_warning),
            on_existing: self.on_existing.or(file.on_existing),
            diff: self.diff.or(file.diff),
        }
    }
}
