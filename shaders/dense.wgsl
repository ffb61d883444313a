// A dense layer, forward or backward. A thread computes eight outputs for four points.
//
// `a` is the first input row. From `b` on, the constants hold the eight weights of each input row, and
// just before `b` the eight biases. Threads that run together share a step, so a weight is fetched
// once for all of them.

// Start from the biases, or go on from the sums that an earlier dispatch left.
const BEGIN = 0u;

struct Sums {
    low: mat4x4f,
    high: mat4x4f,
}

fn add_outer(sums: mat4x4f, w: vec4f, x: vec4f) -> mat4x4f {
    return mat4x4f(fma(w.xxxx, x, sums[0]), fma(w.yyyy, x, sums[1]), fma(w.zzzz, x, sums[2]), fma(w.wwww, x, sums[3]));
}

fn add_input(sums: Sums, weights: u32, x: vec4f) -> Sums {
    return Sums(add_outer(sums.low, constants[weights], x), add_outer(sums.high, constants[weights + 1], x));
}

fn write(step: Step, row: u32, points: u32, sum: vec4f) {
    if row < step.rows {
        let at = (step.out + row) * job.stride + points;
        if step.kind == BEGIN {
            values[at] = sum;
        } else {
            values[at] += sum;
        }
    }
}

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= job.steps {
        return;
    }
    let step = steps[job.first_step + id.y];
    let stride = job.stride;
    var weights = step.b / 4;
    var input = step.a * stride + id.x;

    var sums = Sums();
    if step.kind == BEGIN {
        sums = add_input(sums, weights - 2, vec4f(1));
    }
    var left = step.depth;
    // Four loads are in flight at once, which hides their latency when there are few points.
    for (; left >= 4; left -= 4) {
        let x = mat4x4f(values[input], values[input + stride], values[input + 2 * stride], values[input + 3 * stride]);
        sums = add_input(sums, weights, x[0]);
        sums = add_input(sums, weights + 2, x[1]);
        sums = add_input(sums, weights + 4, x[2]);
        sums = add_input(sums, weights + 6, x[3]);
        weights += 8;
        input += 4 * stride;
    }
    for (; left > 0; left--) {
        sums = add_input(sums, weights, values[input]);
        weights += 2;
        input += stride;
    }

    write(step, 0, id.x, sums.low[0]);
    write(step, 1, id.x, sums.low[1]);
    write(step, 2, id.x, sums.low[2]);
    write(step, 3, id.x, sums.low[3]);
    write(step, 4, id.x, sums.high[0]);
    write(step, 5, id.x, sums.high[1]);
    write(step, 6, id.x, sums.high[2]);
    write(step, 7, id.x, sums.high[3]);
}
