// Adds up each band of a tile's rows, every row times its scale, and writes the result transposed.
// Run twice, it gives the sums over a picture's pixels.

struct Job {
    // Where the tile starts, its columns, and the length of a padded row.
    start: u32,
    columns: u32,
    stride: u32,
    // Where the rows' scales start, and the bands' edges.
    scales: u32,
    edges: u32,
    bands: u32,
    out: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> tile: array<f32>;
@group(0) @binding(1) var<storage> scales: array<f32>;
@group(0) @binding(2) var<storage> edges: array<u32>;
@group(0) @binding(3) var<storage, read_write> sums: array<f32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let column = id.x;
    let band = id.y;
    if column >= job.columns {
        return;
    }
    var sum = 0.0;
    for (var row = edges[job.edges + band]; row < edges[job.edges + band + 1]; row++) {
        sum += tile[job.start + row * job.stride + column] * scales[job.scales + row];
    }
    sums[job.out + column * job.bands + band] = sum;
}
