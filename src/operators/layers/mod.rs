//! The operators, family by family.

mod branches;
mod dense;
pub mod elementwise;
mod fold;
mod lanes;
mod layout;
mod tokens;
mod windows;
