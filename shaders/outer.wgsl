// Sums outer products over the points: a batch's gradient, from its sensitivities and inputs.
//
// A workgroup makes up to four by four sums. Its threads share out the points, and add their parts
// as a tree.

struct Piece {
    // The first row of each factor, and the number of rows.
    left: u32,
    left_rows: u32,
    right: u32,
    right_rows: u32,
}

struct Job {
    first_piece: u32,
    points: u32,
    // The vectors in a row.
    stride: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> pieces: array<Piece>;
@group(0) @binding(1) var<storage> values: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> sums: array<mat4x4f>;

const THREADS = 64u;
var<workgroup> parts: array<mat4x4f, THREADS>;

// Four rows of four points. The last row stands in for any beyond it, and padding counts as 0.
fn rows(first: u32, count: u32, vector: u32) -> mat4x4f {
    let at = (first + min(vec4u(0, 1, 2, 3), vec4u(count - 1))) * job.stride + vector;
    let real = 4 * vector + vec4u(0, 1, 2, 3) < vec4u(job.points);
    let none = vec4f(0);
    return mat4x4f(select(none, values[at.x], real), select(none, values[at.y], real), select(none, values[at.z], real), select(none, values[at.w], real));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let piece = pieces[job.first_piece + group.x];
    var own = mat4x4f();
    for (var vector = thread; vector < job.stride; vector += THREADS) {
        own += transpose(rows(piece.right, piece.right_rows, vector)) * rows(piece.left, piece.left_rows, vector);
    }
    parts[thread] = own;
    for (var half = THREADS / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread < half {
            parts[thread] += parts[thread + half];
        }
    }
    if thread == 0 {
        sums[job.first_piece + group.x] = parts[0];
    }
}
