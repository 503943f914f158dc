//! `kubevet doctor`: whether the set-up is right, in a few lines. It finds out without writing.

mod cluster;
mod machine;
mod repository;

use std::fmt;

use anyhow::Result;

use super::{connect, options::ConnectionOptions};
use crate::{model::Outcome, report::mask, system::files};

/// What is right or wrong with one part of the set-up.
enum Diagnosis {
    Ok(String),
    Warn(String),
    Fail(String),
}

/// One line of the output.
struct DoctorLine {
    topic: &'static str,
    diagnosis: Diagnosis,
}

/// Warnings do not fail it; having no cluster does.
pub async fn doctor(connection: &ConnectionOptions, namespace: Option<&str>) -> Result<Outcome> {
    let target = connect(connection).await;

    let mut lines = match &target {
        Ok(target) => {
            let namespace = namespace.unwrap_or(&target.default_namespace);
            cluster::examine(target, namespace).await
        }
        Err(error) => vec![Diagnosis::Fail(error.to_string()).about("connection")],
    };
    let cluster_version = target.as_ref().ok().map(|target| &target.info.version);
    lines.extend(machine::examine(cluster_version.map(String::as_str)).await);
    lines.extend(repository::examine(connection).await);

    let text: String = lines.iter().map(DoctorLine::to_string).collect();
    files::print(&mask::message(&text))?;

    match target {
        Ok(_) => Ok(Outcome::Pass),
        Err(_) => Ok(Outcome::Undecided),
    }
}

impl Diagnosis {
    fn about(self, topic: &'static str) -> DoctorLine {
        DoctorLine {
            topic,
            diagnosis: self,
        }
    }
}

impl fmt::Display for DoctorLine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let topic = self.topic;
        match &self.diagnosis {
            Diagnosis::Ok(text) => writeln!(out, "ok    {topic:<13} {text}"),
            Diagnosis::Warn(text) => writeln!(out, "warn  {topic:<13} {text}"),
            Diagnosis::Fail(text) => writeln!(out, "FAIL  {topic:<13} {text}"),
        }
    }
}
