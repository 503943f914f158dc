//! What finding and rendering units may ask of the clusters.

use std::{future::ready, rc::Rc};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;

use super::Target;
use crate::model::{ClusterRef, Lookup, ObjectKey, Unread};

/// The clusters of a run, each connected to when it is first asked.
pub trait LiveClusters {
    /// Whether an empty sandbox stands for them, so that what it lacks proves nothing.
    fn are_blank(&self) -> bool {
        false
    }

    /// `None` if the cluster cannot be reached, which is reported with its objects.
    fn capabilities<'a>(
        &'a self,
        cluster: &'a ClusterRef,
    ) -> LocalBoxFuture<'a, Option<Capabilities>>;

    /// For a renderer that talks to its cluster. `None` as for the capabilities.
    fn connected<'a>(
        &'a self,
        _cluster: &'a ClusterRef,
    ) -> LocalBoxFuture<'a, Option<LiveCluster>> {
        ready(None).boxed_local()
    }

    fn read<'a>(
        &'a self,
        cluster: &'a ClusterRef,
        key: ObjectKey,
    ) -> LocalBoxFuture<'a, Lookup<Value>>;

    /// The objects of a kind in all namespaces.
    fn list<'a>(
        &'a self,
        cluster: &'a ClusterRef,
        group: &'a str,
        kind: &'a str,
    ) -> LocalBoxFuture<'a, Result<Vec<Value>, Unread>>;
}

/// One cluster that can be read.
pub struct LiveCluster {
    pub target: Rc<Target>,
    /// It stands for a real cluster, which may have any object that it lacks.
    pub is_sandbox: bool,
}

/// What a template may know of its cluster.
pub struct Capabilities {
    pub version: String,
    pub api_versions: Vec<String>,
    pub default_namespace: String,
}
