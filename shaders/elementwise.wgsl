// Copies, sums, products and elementwise functions. A thread takes a few rows of four points.

const COPY = 0u;
const ADD = 1u;
const MULTIPLY = 2u;
// The kinds from here on are the functions, in the order of functions.wgsl.
const APPLY = 3u;

// An operand's top bits say that it lies in the constants, and that its first row serves for all.
const CONSTANT = 1u << 31;
const REPEATED = 1u << 30;

fn operand(source: u32, row: u32, points: u32) -> vec4f {
    let at = (source & (REPEATED - 1)) + select(row, 0, (source & REPEATED) != 0);
    if (source & CONSTANT) != 0 {
        return vec4f(constants[at / 4][at % 4]);
    }
    return values[at * job.stride + points];
}

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= job.steps {
        return;
    }
    let step = steps[job.first_step + id.y];
    for (var row = 0u; row < step.rows; row++) {
        var value = operand(step.a, row, id.x);
        switch step.kind {
            case COPY: {}
            case ADD: { value += operand(step.b, row, id.x); }
            case MULTIPLY: { value *= operand(step.b, row, id.x); }
            default: {
                let all = derivatives(step.kind - APPLY, value, step.constant);
                value = select(select(all[0], all[1], step.order == 1), all[2], step.order == 2);
            }
        }
        values[(step.out + row) * job.stride + id.x] = value;
    }
}
