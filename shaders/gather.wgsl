// What the kernels that gather a tile's columns have in common. It is put in front of each of them.

struct Job {
    // Where the tile starts, its rows, and the padded length of each.
    start: u32,
    rows: u32,
    stride: u32,
    // The vector at which the rows' scales start.
    scales: u32,
    // The points of its first row and its first column, and whether a point's own pair is left out.
    first_row: u32,
    first_column: u32,
    without_own: u32,
    // How many values are ranked, and whether by their size.
    count: u32,
    by_size: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> tile: array<f32>;
@group(0) @binding(1) var<storage> scales: array<vec4f>;
// What has been kept of earlier tiles. It holds points' numbers too, which a float might not carry.
@group(0) @binding(2) var<storage, read_write> kept: array<u32>;

// Four loads are in flight at once, which hides their latency.
fn four_rows(first: u32, column: u32) -> vec4f {
    let at = job.start + first * job.stride + column;
    let cosines = vec4f(tile[at], tile[at + job.stride], tile[at + 2 * job.stride], tile[at + 3 * job.stride]);
    return cosines * scales[job.scales + first / 4];
}

fn counts(row: u32, column: u32) -> bool {
    return row < job.rows && (job.without_own == 0 || job.first_row + row != job.first_column + column);
}
