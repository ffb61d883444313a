// Adds up each group of a tile's rows, every row times its scale, and writes the result transposed.
// Run twice, it gives the sums over groups of rows and of columns, such as a picture's pixels.
//
// A workgroup takes one group and some columns. So many `lanes` of its threads share out the group's
// rows, and add their parts as a tree.

struct Job {
    // The vector at which the tile starts, its columns, and the vectors in a padded row.
    start: u32,
    columns: u32,
    stride: u32,
    // Where the rows' scales start.
    scales: u32,
    members: u32,
    groups: u32,
    lanes: u32,
    out_stride: u32,
    // The second run adds to the totals. Its columns are the other side's groups, whose numbers start
    // at `numbers` in that side's lists. The totals have the rows from `first_number` to `end_number`.
    is_last: u32,
    numbers: u32,
    first_number: u32,
    end_number: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> tile: array<vec4f>;
@group(0) @binding(1) var<storage> scales: array<f32>;
// The rows, group after group; the groups' edges among them; and the groups' numbers.
@group(0) @binding(2) var<storage> lists: array<u32>;
@group(0) @binding(3) var<storage> other_lists: array<u32>;
@group(0) @binding(4) var<storage, read_write> sums: array<f32>;

const THREADS = 128u;
var<workgroup> parts: array<vec4f, THREADS>;

fn write(column: u32, group: u32, sum: f32) {
    if job.is_last == 0 {
        sums[column * job.out_stride + group] = sum;
        return;
    }
    let row = other_lists[job.numbers + column];
    if job.first_number <= row && row < job.end_number {
        sums[(row - job.first_number) * job.out_stride + lists[job.members + job.groups + 1 + group]] += sum;
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = id.y;
    let width = THREADS / job.lanes;
    let vector = id.x * width + thread % width;
    var sum = vec4f();
    if 4 * vector < job.columns {
        let end = lists[job.members + group + 1];
        for (var member = lists[job.members + group] + thread / width; member < end; member += job.lanes) {
            let row = lists[member];
            sum += tile[job.start + row * job.stride + vector] * scales[job.scales + row];
        }
    }
    parts[thread] = sum;
    for (var half = THREADS / 2; half >= width; half /= 2) {
        workgroupBarrier();
        if thread < half {
            parts[thread] += parts[thread + half];
        }
    }
    if thread < width {
        for (var column = 4 * vector; column < min(4 * vector + 4, job.columns); column++) {
            write(column, group, parts[thread][column % 4]);
        }
    }
}
