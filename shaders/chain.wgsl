// Copies, sums, products and elementwise functions, one after another on the same few values.

const COPY = 0u;
const ADD = 1u;
const MULTIPLY = 2u;
// The kinds from here on are the functions, in the order of functions.wgsl.
const APPLY = 3u;

// Four rows of four points. Most operands go row by row, and are spared the division.
fn operand(start: u32, stretch: u32, period: u32, rows: vec4u, points: u32) -> mat4x4f {
    if stretch == 1 && rows.w < period {
        return four_at(start, rows, points);
    }
    return four_at(start, rows / stretch % period, points);
}

// Takes up to four rows of four points through these steps. Each may read what this thread has just written.
fn chain(first_step: u32, end_step: u32, first_row: u32, points: u32) {
    for (var index = first_step; index < end_step; index++) {
        let step = steps[index];
        let rows = min(first_row + vec4u(0, 1, 2, 3), vec4u(step.rows - 1));
        var a = operand(step.a, step.a_stretch, step.a_period, rows, points);
        if step.kind == ADD || step.kind == MULTIPLY {
            let b = operand(step.b, step.b_stretch, step.b_period, rows, points);
            if step.kind == ADD {
                a += b;
            } else {
                a = mat4x4f(a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]);
            }
        }
        // The rows take turns in the first place, so that the functions' long code stands only once.
        for (var row = first_row; row <= rows.w; row++) {
            var value = a[0];
            a = mat4x4f(a[1], a[2], a[3], a[3]);
            if step.kind >= APPLY {
                let all = derivatives(step.kind - APPLY, value, bitcast<f32>(step.constant));
                value = select(select(all[0], all[1], step.order == 1), all[2], step.order == 2);
            }
            values[(step.out + row) * job.stride + points] = value;
        }
    }
}
