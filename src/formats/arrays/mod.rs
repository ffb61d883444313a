//! Files that hold arrays of numbers and nothing else.

pub mod archive;
pub mod element;
pub mod idx;
pub mod npy;
pub mod npz;
pub mod safetensors;
