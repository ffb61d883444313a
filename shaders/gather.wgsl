// What the kernels that gather a tile's rows have in common. It is put in front of each of them.
//
// A workgroup takes one row. Its threads share out the columns, four at a time, and combine their parts as a tree.

struct Job {
    // The vector at which the tile starts, its columns, and the vectors in a padded row.
    start: u32,
    columns: u32,
    stride: u32,
    // The length of a padded row of what is kept.
    kept_stride: u32,
    // The points of its first row and its first column, and whether a point's own pair is left out.
    first_row: u32,
    first_column: u32,
    without_own: u32,
    // How many values are ranked, and whether by their size.
    count: u32,
    by_size: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> tile: array<vec4f>;
// The columns' scales as trained at, and then as felt at.
@group(0) @binding(1) var<storage> scales: array<vec4f>;
// What has been kept of earlier tiles, with a column for each of the tile's rows. It holds points'
// numbers too, which a float might not carry.
@group(0) @binding(2) var<storage, read_write> kept: array<u32>;

const THREADS = 64u;
const LOWEST = -3e38;

var<private> row: u32;

fn cosines(vector: u32) -> vec4f {
    return tile[job.start + row * job.stride + vector];
}

fn felt(vector: u32) -> vec4f {
    return scales[job.stride + vector];
}

// Which of four columns count. The padding may hold anything.
fn counts(vector: u32) -> vec4<bool> {
    let columns = 4 * vector + vec4u(0, 1, 2, 3);
    let own = select(0xffffffffu, job.first_row + row - job.first_column, job.without_own != 0);
    return (columns < vec4u(job.columns)) & (columns != vec4u(own));
}

fn recall(slot: u32) -> f32 {
    return bitcast<f32>(kept[slot * job.kept_stride + row]);
}

fn keep(slot: u32, value: f32) {
    kept[slot * job.kept_stride + row] = bitcast<u32>(value);
}
