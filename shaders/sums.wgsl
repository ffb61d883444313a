// A tile's sums of interference down each column: of (C felt)^2, |C felt| and (C trained)^2, where C
// is a cosine and the scales are those of its row.
//
// A workgroup takes 32 columns. Its threads share out the rows, and add their parts as a tree.

struct Job {
    // Where the tile starts, its rows, and the vectors in each.
    start: u32,
    rows: u32,
    stride: u32,
    // Where the rows' two scales start.
    trained: u32,
    felt: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> tile: array<vec4f>;
@group(0) @binding(1) var<storage> scales: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<vec4f>;

const LANES = 32u;
var<workgroup> parts: array<array<mat3x4f, 8>, LANES>;

@compute @workgroup_size(8, LANES)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    var own = mat3x4f();
    for (var row = thread.y; row < job.rows; row += LANES) {
        let cosines = tile[job.start + row * job.stride + id.x];
        let outward = cosines * scales[job.felt + row];
        let inward = cosines * scales[job.trained + row];
        own += mat3x4f(outward * outward, abs(outward), inward * inward);
    }
    parts[thread.y][thread.x] = own;
    for (var half = LANES / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread.y < half {
            parts[thread.y][thread.x] += parts[thread.y + half][thread.x];
        }
    }
    workgroupBarrier();
    if thread.y < 3 {
        sums[thread.y * job.stride + id.x] = parts[0][thread.x][thread.y];
    }
}
