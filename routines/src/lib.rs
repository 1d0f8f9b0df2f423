//! `faer` and `rustfft`, as anygpu's CPU back end calls them. This is no API for other crates.
//!
//! Both are generic, and take minutes to compile for each number type. Here that happens once, beside
//! the other dependencies, and not whenever anygpu or its features change.

#[cfg(feature = "fft")]
pub mod fft;
#[cfg(feature = "linalg")]
pub mod linalg;
