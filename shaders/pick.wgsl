// Copies chosen points out of one of a set's batches, into a new batch.

struct Job {
    // The new batch's points, its rows, and the length of a padded row.
    points: u32,
    rows: u32,
    stride: u32,
    // The source holds `count` of the set's points, from `first` on.
    first: u32,
    count: u32,
    source_stride: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> source: array<f32>;
// For each place in the new batch, a point of the set.
@group(0) @binding(1) var<storage> wanted: array<u32>;
@group(0) @binding(2) var<storage, read_write> picked: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    if id.x >= job.points {
        return;
    }
    // A point before `first` wraps around, and so fails this test too.
    let place = wanted[id.x] - job.first;
    if place >= job.count {
        return;
    }
    for (var row = id.y; row < job.rows; row += groups.y) {
        picked[row * job.stride + id.x] = source[row * job.source_stride + place];
    }
}
