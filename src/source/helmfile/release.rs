//! From an entry of `releases` to the chart, values and flags that Helm gets for it.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    chart::{self, NamedChart},
    doubt::Uncertainty,
    files::{Files, FilesRead},
    flags::UpgradeFlags,
    load::{Notes, refused},
    state::{State, WrittenRelease},
    text::origin_of,
    values::{Entries, ValuesEntry, find_file, withheld_in},
    withheld::WithheldPart,
};
use crate::{
    model::{Finding, Origin, Rule},
    source::{
        helm::{Helm, SetFile, Values},
        not_rendered,
    },
};

/// What `--devel` means where no version is given.
const ANY_VERSION: &str = ">0.0.0-0";

/// One release of a helmfile, in one environment.
pub struct HelmfileRelease {
    pub name: String,
    pub namespace: Option<String>,
    pub kube_context: Option<String>,
    /// What `needs` knows it by, within its state file.
    pub id: String,
    pub needs: Vec<String>,
    pub origin: Origin,
    pub flags: UpgradeFlags,
    /// helmfile's own, which run programs.
    pub has_hooks: bool,
    /// All that is known of it, besides the contents of the files that its action reads.
    pub description: Value,
    pub action: ReleaseAction,
}

/// What helmfile does about a release.
pub enum ReleaseAction {
    Install(Box<Helm>),
    Uninstall,
    /// It cannot be rendered, and the source says why.
    Unknown(Box<FilesRead>),
}

/// Makes the releases of one state file.
pub(super) struct ReleaseMaker<'a> {
    pub state: &'a State,
    pub notes: &'a Notes,
    pub files: &'a Files<'a>,
    pub folder: &'a Path,
    pub environment: &'a str,
    pub doubt: Uncertainty<'a>,
}

impl ReleaseMaker<'_> {
    pub fn release(&self, spec: &WrittenRelease, values: Entries) -> HelmfileRelease {
        let defaults = &self.state.helm_defaults;
        let mut flags = UpgradeFlags::of(&spec.options, defaults);
        let has_hooks = self.notes.has_hooks || spec.disarmed().any(|(key, _)| key == "hooks");
        let description = self.describe(spec, &values);

        let files = Files::new(self.files.tree);
        let action = match self.helm(spec, values, &mut flags, &files) {
            _ if spec.installed == Some(false) => ReleaseAction::Uninstall,
            Ok(helm) => ReleaseAction::Install(helm.into()),
            Err(mut failure) => {
                if has_hooks && failure.rule == Rule::RenderError {
                    let why = format!("{}, unless a hook sees to that", failure.message);
                    *failure = not_rendered(why);
                }
                self.record_inputs(spec, &files);
                ReleaseAction::Unknown(files.into_source(Some(self.doubt.weigh(*failure))).into())
            }
        };

        let of_environment = self.state.environments.get(self.environment);
        let of_environment = of_environment.map_or("", |own| &own.kube_context);
        let mut earlier = self
            .state
            .releases
            .iter()
            .take_while(|other| other.id() != spec.id());
        let namesakes = earlier
            .by_ref()
            .filter(|other| other.name == spec.name)
            .count();
        HelmfileRelease {
            name: spec.name.clone(),
            namespace: unless_empty(&spec.namespace),
            kube_context: unless_empty(&spec.kube_context).or_else(|| unless_empty(of_environment)),
            id: spec.id(),
            needs: spec.needs.clone(),
            origin: origin_of(&spec.name, namesakes, &self.notes.sources),
            flags,
            has_hooks,
            description,
            action,
        }
    }

    fn describe(&self, spec: &WrittenRelease, values: &Entries) -> Value {
        let values = match values {
            Ok(entries) => entries.iter().map(ValuesEntry::text).collect(),
            // Any of these may be among them.
            Err(_) => self.state.values.clone(),
        };
        let mut repositories = self.state.repositories.iter();
        let repository =
            repositories.find(|listed| spec.chart.split('/').next() == Some(&listed.name));
        json!({
            "release": spec,
            "defaults": self.state.helm_defaults,
            "repository": repository.map(|listed| &listed.url),
            "values": values,
        })
    }

    fn helm(
        &self,
        spec: &WrittenRelease,
        values: Entries,
        flags: &mut UpgradeFlags,
        files: &Files<'_>,
    ) -> Result<Helm, Box<Finding>> {
        // This comes first, so that the chart is among the inputs whatever else fails.
        let chart = chart::find(spec, &self.state.repositories, files, self.folder);
        self.refuse_what_cannot_be_had(spec, files)?;
        flags.add_arguments(&self.state.helm_defaults)?;

        let mut helm = match chart? {
            NamedChart::Local(folder) => Helm::local(files.tree, &folder, &spec.name),
            NamedChart::Remote(mut chart) => {
                if let Some(withheld) = WithheldPart::found_in(&chart.repository) {
                    return Err(withheld.finding().into());
                }
                if flags.devel && chart.version.is_empty() {
                    chart.version = ANY_VERSION.into();
                }
                Helm::remote(chart, &spec.name)
            }
        };
        helm.namespace = unless_empty(&spec.namespace);
        helm.lacks_values = self.doubt.lacks_values();

        for entry in values? {
            if let Some(withheld) = withheld_in(entry.text()) {
                return Err(withheld.finding().into());
            }
            helm.values.push(match entry {
                ValuesEntry::File(path, _) => self.file(&path),
                ValuesEntry::Text(text) => Values::Text(text),
            });
        }
        self.add_assignments(spec, &mut helm, files)?;
        Ok(helm)
    }

    fn refuse_what_cannot_be_had(
        &self,
        spec: &WrittenRelease,
        files: &Files<'_>,
    ) -> Result<(), Box<Finding>> {
        let post_renderer = spec.options.post_renderer.as_ref();
        let post_renderer =
            post_renderer.or(self.state.helm_defaults.options.post_renderer.as_ref());
        if post_renderer.is_some_and(|program| !program.is_empty()) {
            return Err(not_rendered("it has a `postRenderer`, which never runs".into()).into());
        }
        if let Some((key, _)) = spec.disarmed().find(|(key, _)| key != "hooks") {
            let why = format!("it has `{key}`, which kubevet does not apply");
            return Err(not_rendered(why).into());
        }

        for entry in &spec.secrets {
            let is_absent = match entry.as_str() {
                Some(name) => find_file(name, spec, self.state, files, self.folder)?.is_none(),
                None => false,
            };
            if !is_absent {
                return Err(WithheldPart::Secret.finding().into());
            }
        }

        let fields = json!([
            spec.id(),
            spec.chart,
            spec.version,
            spec.set,
            spec.set_string
        ]);
        match WithheldPart::found_in(&fields.to_string()) {
            Some(withheld) => Err(withheld.finding().into()),
            None => Ok(()),
        }
    }

    fn add_assignments(
        &self,
        spec: &WrittenRelease,
        helm: &mut Helm,
        files: &Files<'_>,
    ) -> Result<(), Box<Finding>> {
        for assignment in &spec.set {
            if let Some(argument) = assignment.argument() {
                helm.flags.push(format!("--set={argument}"));
            } else if !assignment.file.is_empty() {
                // `a=/etc/passwd,b` would be two assignments to Helm.
                if assignment.name.contains([',', '=']) {
                    let why = "the name of a value from a file holds `,` or `=`";
                    return Err(not_rendered(why.into()).into());
                }
                let path = files.record(&files.resolve(self.folder, &assignment.file)?)?;
                if !files.tree.is_file(&path) {
                    let why = format!("its file `{}` does not exist", assignment.file);
                    return Err(refused(&why).into());
                }
                helm.files.push(SetFile {
                    name: assignment.name.clone(),
                    contents: self.file(&path),
                });
            }
        }
        for argument in spec.set_string.iter().filter_map(|entry| entry.argument()) {
            helm.flags.push(format!("--set-string={argument}"));
        }
        Ok(())
    }

    fn file(&self, path: &Path) -> Values {
        Values::File {
            tree: self.files.tree.clone(),
            path: path.into(),
            optional: false,
        }
    }

    /// A change to one of these has the release reported, although it cannot be rendered.
    fn record_inputs(&self, spec: &WrittenRelease, files: &Files<'_>) {
        let mut names = Vec::new();
        for name in spec
            .values
            .iter()
            .chain(&spec.secrets)
            .filter_map(Value::as_str)
        {
            names.push(format!("{}{name}", spec.values_path_prefix));
        }
        names.extend(spec.set.iter().map(|assignment| assignment.file.clone()));
        for (_, patches) in spec.disarmed() {
            names.extend(
                patches
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str)
                    .map(String::from),
            );
        }

        // One that cannot be followed is no input.
        for name in names.iter().filter(|name| !name.is_empty()) {
            _ = files.matching(self.folder, name);
        }
        for path in &self.notes.secrets {
            _ = files.record(path);
        }
    }
}

fn unless_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}
