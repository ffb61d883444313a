// The reverse pass through the Gram kernel, for one factor F of one layer.
//
// The sum of I^2 over both orders of a pair changes with its cosine C at the rate 2 C (r^2 + s^2),
// where r and s are the two ratios of the gradients' lengths. This adds, for each point i of the
// right side, the sum over the left side's points j of that rate, times the layer's other factor's
// dot product, times F at j. The 2 is left to the caller.
//
// For the row that holds the lengths, it adds the sum of (C r)^2 instead, which is what training at i causes.
//
// A workgroup takes 8 of F's rows at 32 points i. Its threads share out the points j, and add their
// parts as a tree.

struct Job {
    // F's first row, and the row after its last.
    first_row: u32,
    end_row: u32,
    // The vectors in a row of each side's factors.
    left_stride: u32,
    right_stride: u32,
    left_points: u32,
    // Whether the layer has another factor.
    paired: u32,
    // The row of each side that holds the gradients' lengths.
    length_row: u32,
}

var<immediate> job: Job;
// Both tiles have a row for each point j.
@group(0) @binding(0) var<storage> cosines: array<vec4f>;
@group(0) @binding(1) var<storage> others: array<vec4f>;
@group(0) @binding(2) var<storage> left: array<f32>;
@group(0) @binding(3) var<storage> right: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> gradients: array<vec4f>;

const LANES = 16u;
var<workgroup> parts: array<array<array<mat4x4f, 2>, 8>, LANES>;

// A point with no gradient takes no part.
fn inverse(lengths: vec4f) -> vec4f {
    return select(vec4f(), 1 / lengths, lengths > vec4f());
}

fn outer(first_row: u32, j: u32, rate: vec4f) -> mat4x4f {
    let at = min(first_row + vec4u(0, 1, 2, 3), vec4u(job.end_row - 1)) * 4 * job.left_stride + j;
    return mat4x4f(left[at.x] * rate, left[at.y] * rate, left[at.z] * rate, left[at.w] * rate);
}

@compute @workgroup_size(8, LANES)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let i = group.x * 8 + thread.x;
    let first_row = job.first_row + group.y * 8;
    let lengths = right[job.length_row * job.right_stride + i];

    var low = mat4x4f();
    var high = mat4x4f();
    for (var j = thread.y; j < job.left_points; j += LANES) {
        let cosine = cosines[j * job.right_stride + i];
        let other_length = vec4f(left[job.length_row * 4 * job.left_stride + j]);
        let outward = inverse(lengths) * other_length;
        let inward = lengths * inverse(other_length);
        if first_row == job.length_row {
            low[0] += (cosine * outward) * (cosine * outward);
            continue;
        }
        var rate = cosine * outward * outward + cosine * inward * inward;
        if job.paired != 0 {
            rate *= others[j * job.right_stride + i];
        }
        low += outer(first_row, j, rate);
        high += outer(first_row + 4, j, rate);
    }

    parts[thread.y][thread.x] = array(low, high);
    for (var half = LANES / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread.y < half {
            parts[thread.y][thread.x][0] += parts[thread.y + half][thread.x][0];
            parts[thread.y][thread.x][1] += parts[thread.y + half][thread.x][1];
        }
    }
    workgroupBarrier();
    if thread.y < 8 && first_row + thread.y < job.end_row {
        gradients[(first_row + thread.y) * job.right_stride + i] += parts[0][thread.x][thread.y / 4][thread.y % 4];
    }
}
