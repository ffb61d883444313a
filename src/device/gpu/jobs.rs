//! The shaders' arguments. Each has the fields of its shader's `Job`, where they are explained.

macro_rules! jobs {
    ($($(#[$doc:meta])* $name:ident { $($field:ident),+ })+) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
            #[repr(C)]
            pub(super) struct $name {
                $(pub $field: u32),+
            }
        )+

        /// Each struct's fields, in order.
        #[cfg(test)]
        pub(super) const FIELDS: &[&[&str]] = &[$(&[$(stringify!($field)),+]),+];
    };
}

jobs! {
    /// Of transpose.wgsl.
    TransposeJob { points, width, stride }
    /// Of pick.wgsl.
    PickJob { points, rows, stride, first, count, source_stride }
    /// Of step.wgsl.
    StepJob { first_step, steps, stride }
    /// Of gram.wgsl.
    GramJob { first_stage, end_stage, left_stride, right_stride, place, mirrored, mirror_start, resume }
    /// Of sums.wgsl.
    SumsJob { start, rows, stride, trained, felt }
    /// Of average.wgsl.
    AverageJob { start, columns, stride, scales, edges, groups }
    /// Of gather.wgsl.
    GatherJob { start, rows, stride, scales, first_row, first_column, without_own, count, by_size }
    /// Of outer.wgsl.
    OuterJob { first_piece, points, stride }
    /// Of gram_backward.wgsl.
    GramBackwardJob { first_row, end_row, left_stride, right_stride, left_points, paired }
}
