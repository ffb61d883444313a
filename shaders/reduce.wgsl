// Each point's sum, maximum or Euclidean length over a plan's terms, or the number of the largest. The terms start at `b`.
//
// A workgroup takes 32 points. Its threads share out one result's terms, and combine their parts as a tree. Where the
// terms are few, each takes a result of its own instead.

const SUM = 0u;
const MAX = 1u;
const LENGTH = 2u;
const WINNER = 3u;

const LANES = 32u;
var<workgroup> parts: array<array<vec4f, 8>, LANES>;

fn combine(own: vec4f, thread: vec3u, largest: bool, is_shared: bool) -> vec4f {
    workgroupBarrier();
    parts[thread.y][thread.x] = own;
    for (var half = select(0, LANES / 2, is_shared); half > 0; half /= 2) {
        workgroupBarrier();
        if thread.y < half {
            let a = parts[thread.y][thread.x];
            let b = parts[thread.y + half][thread.x];
            parts[thread.y][thread.x] = select(a + b, max(a, b), largest);
        }
    }
    workgroupBarrier();
    return select(own, parts[0][thread.x], is_shared);
}

@compute @workgroup_size(8, LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let piece = pieces[job.first_piece + group.y];
    let step = steps[piece.first_step];
    let starts = tables[piece.part];
    let counts = tables[piece.part + 1];
    let is_shared = counts.w > LANES;
    let wanted = piece.place + select(thread.y, 0, is_shared);
    let place = min(wanted, counts.x * counts.z - 1);
    let origin = tables[starts.x + place / counts.z] + tables[starts.z + place % counts.z];
    let points = group.x * 8 + thread.x;
    let first = (step.b + origin.y) * job.stride + points;
    let own_terms = starts.w + vec2u(select(0, thread.y, is_shared), counts.w);
    let apart = select(1, LANES, is_shared);

    var result = vec4f(1);
    if step.kind != SUM {
        var largest = vec4f(select(-3e38, 0x1p-126, step.kind == LENGTH));
        for (var term = own_terms.x; term < own_terms.y; term += apart) {
            let x = values[first + tables[term].y * job.stride];
            largest = max(largest, select(x, abs(x), step.kind == LENGTH));
        }
        result = combine(largest, thread, true, is_shared);
    }
    if step.kind == WINNER {
        // The least number is the largest of their negatives.
        var negated = vec4f(-3e38);
        for (var term = own_terms.x; term < own_terms.y; term += apart) {
            let is_beaten = values[first + tables[term].y * job.stride] < result;
            negated = select(max(negated, vec4f(-f32(origin.x + tables[term].x))), negated, is_beaten);
        }
        result = abs(combine(negated, thread, true, is_shared));
    } else if step.kind != MAX {
        // A length is taken of the values divided by their largest, whose squares are safe.
        let scale = 1 / result;
        var sum = vec4f(0);
        for (var term = own_terms.x; term < own_terms.y; term += apart) {
            let x = values[first + tables[term].y * job.stride] * scale;
            sum += select(x * x, x, step.kind == SUM);
        }
        sum = combine(sum, thread, false, is_shared);
        result = select(result * sqrt(sum), sum, step.kind == SUM);
    }
    if wanted == place && (thread.y == 0 || !is_shared) {
        values[(step.out + origin.z) * job.stride + points] = result;
    }
}
