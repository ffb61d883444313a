// Copies, sums, products and elementwise functions, one after another on the same few values.

const COPY = 0u;
const ADD = 1u;
const MULTIPLY = 2u;
// The kinds from here on are the functions, in the order of functions.wgsl.
const APPLY = 3u;

// An operand's top bits say that it lies in the constants, and that its first row serves for all.
const CONSTANT = 1u << 31;
const REPEATED = 1u << 30;

// Four rows of four points, whose loads are in flight together.
fn operand(source: u32, rows: vec4u, points: u32) -> mat4x4f {
    let at = (source & (REPEATED - 1)) + select(rows, vec4u(), (source & REPEATED) != 0);
    if (source & CONSTANT) != 0 {
        return mat4x4f(constant_at(at.x), constant_at(at.y), constant_at(at.z), constant_at(at.w));
    }
    let own = at * job.stride + points;
    return mat4x4f(values[own.x], values[own.y], values[own.z], values[own.w]);
}

fn constant_at(index: u32) -> vec4f {
    return vec4f(constants[index / 4][index % 4]);
}

// Takes up to four rows of four points through these steps. Each may read what this thread has just written.
fn chain(first_step: u32, end_step: u32, first_row: u32, points: u32) {
    for (var index = first_step; index < end_step; index++) {
        let step = steps[index];
        let rows = min(first_row + vec4u(0, 1, 2, 3), vec4u(step.rows - 1));
        var a = operand(step.a, rows, points);
        if step.kind == ADD || step.kind == MULTIPLY {
            let b = operand(step.b, rows, points);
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
                let all = derivatives(step.kind - APPLY, value, step.constant);
                value = select(select(all[0], all[1], step.order == 1), all[2], step.order == 2);
            }
            values[(step.out + row) * job.stride + points] = value;
        }
    }
}
