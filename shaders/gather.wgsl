// What the kernels that gather a tile's columns have in common. It is put in front of each of them.

struct Job {
    // The tile's rows, and the padded length of each.
    rows: u32,
    stride: u32,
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
// What has been kept of earlier tiles. It holds points' numbers too, which a float might not carry.
@group(0) @binding(1) var<storage, read_write> kept: array<u32>;

// Four loads are in flight at once, which hides their latency.
fn four_rows(first: u32, column: u32) -> vec4f {
    let at = first * job.stride + column;
    return vec4f(tile[at], tile[at + job.stride], tile[at + 2 * job.stride], tile[at + 3 * job.stride]);
}

fn counts(row: u32, column: u32) -> bool {
    return row < job.rows && (job.without_own == 0 || job.first_row + row != job.first_column + column);
}
