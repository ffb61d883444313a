//! The operators, family by family.

mod branches;
mod dense;
mod einsum;
pub mod elementwise;
mod fold;
mod lanes;
mod layout;
mod resize;
mod tokens;
mod windows;
