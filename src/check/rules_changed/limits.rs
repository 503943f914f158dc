//! What a new quota or LimitRange makes of a workload's next Pod.

use super::Outlook;
use crate::{
    k8s::{limit_range::Limits, quota::Quota, workload::Workload},
    timeline::{
        Step, Timeline,
        alterations::{Alteration, RuleKind},
    },
};

pub fn outlook(timeline: &Timeline<'_>, alteration: &Alteration<'_>, step: &Step<'_>) -> Outlook {
    let (Some(workload), Some(namespace)) = (Workload::of(step.object()), step.namespace()) else {
        return Outlook::Allowed;
    };
    let pod = timeline.with_defaults_after(workload.template(), namespace);
    let rules = alteration.step.object();

    let why = if alteration.kind == RuleKind::Quota {
        let resource = Quota::of(rules).and_then(|quota| quota.unnamed_resource_of(&pod));
        resource.map(|resource| format!("each container must specify {resource}"))
    } else {
        let breach = Limits::of(rules).and_then(|limits| limits.breach_by(&pod));
        breach.map(|breach| breach.to_string())
    };
    match why {
        Some(why) => Outlook::Refused(format!(
            "{} refuses its next Pod: {why}",
            alteration.step.key
        )),
        None => Outlook::Allowed,
    }
}
