//! The table of the units that the deploy touches.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::inline::{code, names, table_row};
use crate::model::{Action, Fate, ObjectKey, ObjectResult, Report, UnitId, Verdict, count};

/// With more units, those that fare alike share a row.
const MOST_SINGLE_ROWS: usize = 8;

/// What the deploy does in one unit.
#[derive(Default)]
struct UnitChanges<'a> {
    label: &'a str,
    cluster: &'a str,
    namespaces: BTreeSet<&'a str>,
    objects: BTreeMap<UnitColumn, Vec<&'a ObjectKey>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UnitColumn {
    Created,
    Changed,
    Deleted,
    Rejected,
    Unchecked,
}

/// The table's head, and its rows.
pub fn table_of_units(report: &Report) -> (String, Vec<String>) {
    let units = changes_by_unit(report);
    let mut columns = BTreeSet::from([
        UnitColumn::Created,
        UnitColumn::Changed,
        UnitColumn::Deleted,
    ]);
    columns.extend(units.iter().flat_map(|unit| unit.objects.keys()));

    let mut titles = ["Unit", "Cluster", "Namespace"].map(String::from).to_vec();
    titles.extend(columns.iter().map(|column| column.title().into()));
    let head = table_row(&titles) + &table_row(&vec!["---".into(); titles.len()]);

    let rows = sharing_a_row(&units).into_iter();
    (head, rows.map(|alike| row(&alike, &columns)).collect())
}

/// In the order of the report. A unit in which nothing happens is not among them.
fn changes_by_unit(report: &Report) -> Vec<UnitChanges<'_>> {
    let mut events: Vec<(&UnitId, &str, &ObjectKey, UnitColumn)> = Vec::new();
    for object in &report.results {
        events.extend(
            UnitColumn::of(object)
                .map(|column| (&object.unit_id, object.unit.as_str(), &object.key, column)),
        );
    }
    for object in report
        .removed
        .iter()
        .filter(|object| object.fate != Fate::LeftBehind)
    {
        events.push((
            &object.unit_id,
            &object.unit,
            &object.key,
            UnitColumn::Deleted,
        ));
    }

    let mut units = Vec::new();
    let mut positions = HashMap::new();
    for (id, label, key, column) in events {
        let position = *positions.entry(id).or_insert(units.len());
        if position == units.len() {
            let cluster = report.destinations.get(id).map_or("", String::as_str);
            units.push(UnitChanges {
                label,
                cluster,
                ..UnitChanges::default()
            });
        }
        units[position].namespaces.extend(key.namespace.as_deref());
        units[position].objects.entry(column).or_default().push(key);
    }
    units
}

fn sharing_a_row<'a>(units: &'a [UnitChanges<'a>]) -> Vec<Vec<&'a UnitChanges<'a>>> {
    if units.len() <= MOST_SINGLE_ROWS {
        return units.iter().map(|unit| vec![unit]).collect();
    }

    let mut rows: Vec<Vec<_>> = Vec::new();
    let mut positions = BTreeMap::new();
    for unit in units {
        let cells: Vec<_> = unit
            .objects
            .iter()
            .map(|(column, keys)| (column, by_kind(keys)))
            .collect();
        let position = *positions.entry((unit.cluster, cells)).or_insert(rows.len());
        if position == rows.len() {
            rows.push(Vec::new());
        }
        rows[position].push(unit);
    }
    rows
}

fn row(units: &[&UnitChanges<'_>], columns: &BTreeSet<UnitColumn>) -> String {
    let labels: Vec<_> = units.iter().map(|unit| unit.label).collect();
    let namespaces: BTreeSet<_> = units.iter().flat_map(|unit| &unit.namespaces).collect();
    let clusters = Vec::from_iter(
        units
            .first()
            .map(|unit| unit.cluster)
            .filter(|name| !name.is_empty()),
    );

    let mut cells = vec![
        names(&labels),
        names(&clusters),
        names(&Vec::from_iter(namespaces)),
    ];
    for column in columns {
        let keys: Vec<_> = units
            .iter()
            .filter_map(|unit| unit.objects.get(column))
            .flatten()
            .copied()
            .collect();
        cells.push(match keys[..] {
            [only] => code(&format!("{} {}", only.kind, only.name)),
            _ => by_kind(&keys),
        });
    }
    table_row(&cells)
}

/// "2 `ConfigMap`, 1 `Service`".
fn by_kind(keys: &[&ObjectKey]) -> String {
    const MOST_KINDS: usize = 3;

    let mut numbers = BTreeMap::<_, usize>::new();
    for key in keys {
        *numbers.entry(&key.kind).or_default() += 1;
    }
    if numbers.len() > MOST_KINDS {
        return count(keys.len(), "object");
    }
    let parts: Vec<_> = numbers
        .iter()
        .map(|(kind, number)| format!("{number} {}", code(kind)))
        .collect();
    parts.join(", ")
}

impl UnitColumn {
    fn of(object: &ObjectResult) -> Option<Self> {
        match object.verdict {
            Verdict::Rejected => Some(Self::Rejected),
            Verdict::Unchecked => Some(Self::Unchecked),
            Verdict::Skipped | Verdict::Accepted(Action::Unchanged) => None,
            Verdict::Accepted(Action::Apply) if object.is_as_merged => None,
            Verdict::Accepted(Action::Create) => Some(Self::Created),
            Verdict::Accepted(Action::Update | Action::Recreate | Action::Apply) => {
                Some(Self::Changed)
            }
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Created => "Created",
            Self::Changed => "Changed",
            Self::Deleted => "Deleted",
            Self::Rejected => "Rejected",
            Self::Unchecked => "Not checked",
        }
    }
}
