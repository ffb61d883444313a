// Adds up each group of a tile's rows, every row times its scale, and writes the result transposed.
// Run twice, it gives the sums over groups of rows and of columns, such as a picture's pixels.

struct Job {
    // Where the tile starts, its columns, and the length of a padded row.
    start: u32,
    columns: u32,
    stride: u32,
    // Where the rows' scales start.
    scales: u32,
    // `lists` has the rows, group after group, and from `edges` on the groups' edges among them.
    edges: u32,
    groups: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> tile: array<f32>;
@group(0) @binding(1) var<storage> scales: array<f32>;
@group(0) @binding(2) var<storage> lists: array<u32>;
@group(0) @binding(3) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let column = id.x;
    let group = id.y;
    if column >= job.columns {
        return;
    }
    var sum = 0.0;
    for (var member = lists[job.edges + group]; member < lists[job.edges + group + 1]; member++) {
        let row = lists[member];
        sum += tile[job.start + row * job.stride + column] * scales[job.scales + row];
    }
    sums[column * job.groups + group] = sum;
}
