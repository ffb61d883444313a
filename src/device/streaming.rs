//! Writes that go straight to memory. An ordinary write first reads its line into the cache, which
//! a large copy has no use for.

use std::iter::zip;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// Its writes are complete when it is dropped. Until then it holds on to what it has written.
#[derive(Default)]
pub(super) struct Stream<'a>(PhantomData<*mut &'a mut f32>);

/// A cache line.
#[repr(C, align(64))]
struct Line([MaybeUninit<f32>; 16]);

impl<'a> Stream<'a> {
    /// Fills `out` with the first values of `a` and `b`, combined. Each line is written as soon as it has been read.
    #[inline(always)]
    pub fn write(&mut self, out: &'a mut [MaybeUninit<f32>], a: &[f32], b: &[f32], combine: impl Fn(f32, f32) -> f32) {
        let (a, b) = (&a[..out.len()], &b[..out.len()]);
        // SAFETY: a line is only an alignment of such values.
        let (head, lines, tail) = unsafe { out.align_to_mut::<Line>() };
        let (start, end) = (head.len(), head.len() + 16 * lines.len());
        for (line, (a, b)) in zip(lines, zip(a[start..].as_chunks::<16>().0, b[start..].as_chunks::<16>().0)) {
            line.write(&std::array::from_fn(|index| combine(a[index], b[index])));
        }
        for (index, out) in zip(0.., head).chain(zip(end.., tail)) {
            out.write(combine(a[index], b[index]));
        }
    }
}

impl Line {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn write(&mut self, values: &[f32; 16]) {
        use std::arch::x86_64::{_mm_loadu_ps, _mm_stream_ps};
        for (out, values) in zip(self.0.as_chunks_mut::<4>().0, values.as_chunks::<4>().0) {
            // SAFETY: both have four values, and `out` is aligned. The stream borrows it until the fence, on this thread.
            unsafe { _mm_stream_ps(out.as_mut_ptr().cast(), _mm_loadu_ps(values.as_ptr())) };
        }
    }

    /// Arm's cores notice by themselves that whole lines are written.
    #[cfg(not(target_arch = "x86_64"))]
    fn write(&mut self, values: &[f32; 16]) {
        self.0 = values.map(MaybeUninit::new);
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        // SAFETY: every x86-64 processor has SSE.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence()
        };
    }
}
