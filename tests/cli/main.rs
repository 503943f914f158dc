//! Runs the real binary against a real control plane. One test program, so that all tests share
//! that control plane.

#![allow(
    clippy::disallowed_methods,
    clippy::unwrap_used,
    reason = "tests set up their own files and programs, and fail by panicking"
)]

mod action;
mod changes;
mod check;
mod comments;
mod config;
mod config_of_the_base;
mod connection;
mod credentials;
mod deadline;
mod deployers;
mod diff;
mod discovery;
mod early;
mod evidence;
mod faults;
mod field_managers;
mod gitops_argocd;
mod gitops_flux;
mod helm;
mod helmfile;
mod hook;
mod init;
mod input;
mod kyverno;
mod parity;
mod places;
mod pod_security;
mod pods;
mod properties;
mod rehearsal;
mod render_cache;
mod renderer_guards;
mod rendering;
mod report_paths;
mod reports;
mod repositories;
mod resource_sets;
mod review;
mod rollout;
mod sandbox;
mod sandbox_breakdown;
mod selection;
mod snapshots;
mod support;
mod transport;
mod whole_change;
