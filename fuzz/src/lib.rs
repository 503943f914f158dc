//! kubevet has no library, so this crate compiles the modules under test a second time, from their
//! own files and under their own names. `scripts/fuzz` runs the targets.

#![allow(dead_code, unused_imports, reason = "most callers are left out")]

#[path = "../../src/deployer"]
mod deployer {
    mod declare {
        pub mod typed;
    }
    pub mod flux {
        pub mod substitute;
    }
}
#[path = "../../src/k8s/mod.rs"]
mod k8s;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/property_tests/mod.rs"]
pub mod property_tests;
#[path = "../../src/repo"]
mod repo {
    pub mod glob;
}
#[path = "../../src/system"]
mod system {
    pub mod stack;
}
#[path = "../../src/yaml/mod.rs"]
mod yaml;
