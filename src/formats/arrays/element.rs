//! The kinds of number that binary files hold.

use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Unsigned,
    Signed,
    Float,
    Bfloat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Element {
    pub kind: Kind,
    /// In bytes.
    pub size: usize,
    pub big_endian: bool,
}

impl Element {
    /// Appends the numbers that `bytes` hold. False if there is no such kind of number.
    pub fn decode(self, bytes: &[u8], out: &mut Vec<f64>) -> bool {
        macro_rules! each {
            ($number:ty, $widen:expr) => {{
                let read = if self.big_endian { <$number>::from_be_bytes } else { <$number>::from_le_bytes };
                out.extend(bytes.as_chunks().0.iter().map(|&chunk| read(chunk)).map($widen));
            }};
        }
        match (self.kind, self.size) {
            (Kind::Unsigned, 1) => each!(u8, f64::from),
            (Kind::Unsigned, 2) => each!(u16, f64::from),
            (Kind::Unsigned, 4) => each!(u32, f64::from),
            (Kind::Unsigned, 8) => each!(u64, |x| x as f64),
            (Kind::Signed, 1) => each!(i8, f64::from),
            (Kind::Signed, 2) => each!(i16, f64::from),
            (Kind::Signed, 4) => each!(i32, f64::from),
            (Kind::Signed, 8) => each!(i64, |x| x as f64),
            (Kind::Float, 2) => each!(f16, f64::from),
            (Kind::Float, 4) => each!(f32, f64::from),
            (Kind::Float, 8) => each!(f64, f64::from),
            (Kind::Bfloat, 2) => each!(bf16, f64::from),
            _ => return false,
        }
        true
    }
}

/// What a binary array's header says.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub element: Element,
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest.
    pub column_major: bool,
}
