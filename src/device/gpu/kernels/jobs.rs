//! The shaders' arguments. Each has the fields of a struct in its shader, where they are explained.

macro_rules! jobs {
    ($($(#[$doc:meta])* $name:ident { $($field:ident),+ })+) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
            #[repr(C)]
            pub(crate) struct $name {
                $(pub $field: u32),+
            }
        )+

        /// Each struct's fields, in order.
        #[cfg(test)]
        pub(crate) const FIELDS: &[&[&str]] = &[$(&[$(stringify!($field)),+]),+];
    };
}

jobs! {
    /// Of transpose.wgsl.
    TransposeJob { points, width, stride }
    /// Of pick.wgsl.
    PickJob { points, rows, stride, first, count, source_stride }
    /// Of step.wgsl.
    StepJob { first_piece, pieces, stride }
    /// `Step` there.
    EncodedStep { kind, out, rows, a, a_stretch, a_period, b, b_stretch, b_period, order, constant }
    /// `Piece` there.
    StepPiece { first_step, end_step, first, part, place, first_term, end_term }
    /// Of gram.wgsl.
    GramJob {
        first_sum, end_sum, left_stride, left_start, right_stride, right_start, stride, is_diagonal,
        mirror_start, mirror_stride, mirrored, resume, has_earlier
    }
    /// `Sum` there.
    GramSum { first_row, end_row, across, weights, then }
    /// Of average.wgsl.
    AverageJob { start, columns, stride, scales, members, groups, lanes, out_stride, is_last, numbers, first_number, end_number }
    /// Of gather.wgsl.
    GatherJob { start, columns, stride, kept_stride, first_row, first_column, without_own, count, by_size }
    /// Of outer.wgsl.
    OuterJob { first_piece, first_point, end_point, span, stride, part_stride }
    /// `Piece` there.
    OuterPiece { left, left_rows, right, right_rows, out, out_stride }
    /// Of gram_backward.wgsl.
    GramBackwardJob { first_row, end_row, left_stride, right_stride, left_points, paired, length_row }
}
