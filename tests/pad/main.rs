//! These tests as a program of their own, which builds sooner than `all`.

#[path = "mod.rs"]
mod pad;
#[path = "../tools/mod.rs"]
mod tools;
