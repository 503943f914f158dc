//! What kubevet asks of the operating system: files, programs and signals.

pub mod apart;
pub mod children;
pub mod destination;
pub mod files;
pub mod program;
pub mod stack;
pub mod stop;
