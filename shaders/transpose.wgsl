// Turns points, one after another, into rows of one value for every point, padded with zeros.

struct Job {
    points: u32,
    width: u32,
    // The length of a padded row.
    stride: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> points: array<f32>;
@group(0) @binding(1) var<storage, read_write> rows: array<f32>;

// The extra column spreads a column's reads over the memory banks.
var<workgroup> square: array<array<f32, 17>, 16>;

@compute @workgroup_size(16, 16)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_id) thread: vec3u) {
    let corner = group.xy * 16;
    let read = corner + thread.yx;
    var value = 0.0;
    if read.x < job.points && read.y < job.width {
        value = points[read.x * job.width + read.y];
    }
    square[thread.y][thread.x] = value;
    workgroupBarrier();
    let written = corner + thread.xy;
    if written.y < job.width {
        rows[written.y * job.stride + written.x] = square[thread.x][thread.y];
    }
}
