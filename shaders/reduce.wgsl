// Each point's sum, maximum or Euclidean length over `depth` rows from `a`.
//
// A workgroup takes 32 points. Its threads share out the rows, and combine their parts as a tree.

const SUM = 0u;
const MAX = 1u;
const LENGTH = 2u;

const LANES = 32u;
var<workgroup> parts: array<array<vec4f, 8>, LANES>;

fn combine(own: vec4f, thread: vec3u, largest: bool) -> vec4f {
    workgroupBarrier();
    parts[thread.y][thread.x] = own;
    for (var half = LANES / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread.y < half {
            let a = parts[thread.y][thread.x];
            let b = parts[thread.y + half][thread.x];
            parts[thread.y][thread.x] = select(a + b, max(a, b), largest);
        }
    }
    workgroupBarrier();
    return parts[0][thread.x];
}

@compute @workgroup_size(8, LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let step = steps[pieces[job.first_piece + group.y].first_step];
    let points = group.x * 8 + thread.x;
    let first = step.a * job.stride + points;

    var result = vec4f(1);
    if step.kind != SUM {
        var largest = vec4f(select(0x1p-126, -3e38, step.kind == MAX));
        for (var row = thread.y; row < step.depth; row += LANES) {
            let x = values[first + row * job.stride];
            largest = max(largest, select(abs(x), x, step.kind == MAX));
        }
        result = combine(largest, thread, true);
    }
    if step.kind != MAX {
        // A length is taken of the values divided by their largest, whose squares are safe.
        let scale = 1 / result;
        var sum = vec4f(0);
        for (var row = thread.y; row < step.depth; row += LANES) {
            let x = values[first + row * job.stride] * scale;
            sum += select(x * x, x, step.kind == SUM);
        }
        sum = combine(sum, thread, false);
        result = select(result * sqrt(sum), sum, step.kind == SUM);
    }
    if thread.y == 0 {
        values[step.out * job.stride + points] = result;
    }
}
