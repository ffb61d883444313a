// The Gram kernel: a tile of cosines, as the sum over layers of (A A^T) * (D D^T).
//
// Each factor's dot products are one call of `product`. A thread keeps its share of the tile in registers
// through all the layers, and writes it once. Of a symmetric tile only the upper half is computed.

// Some rows of the factors, and what becomes of their dot products.
struct Sum {
    first_row: u32,
    end_row: u32,
    // The right side's first row, which differs where two positions of a layer meet.
    across: u32,
    // One more than the place of the first row's step size, or 0 if the rows have none.
    weights: u32,
    then: u32,
}

// They are put aside, or added to those put aside; they multiply those, and join the total; they join it as they are.
const HOLD = 0u;
const HOLD_MORE = 1u;
const MULTIPLY = 2u;
// The one row has tokens' numbers. What is put aside is 1 where they are equal.
const MATCH = 4u;

struct Job {
    // The sums to take. One more follows them in the list.
    first_sum: u32,
    end_sum: u32,
    // For each side, the vectors in a row of its factors, and the one at which the tile starts.
    left_stride: u32,
    left_start: u32,
    right_stride: u32,
    right_start: u32,
    // The vectors in a row of the tile.
    stride: u32,
    // Whether the tile's first row and first column are of the same point.
    is_diagonal: u32,
    // Where the mirror image starts, the vectors in its rows, and how many rows of squares it has.
    mirror_start: u32,
    mirror_stride: u32,
    mirrored: u32,
    // Whether to add to what an earlier dispatch wrote.
    resume: u32,
    // Whether to start from the earlier cosines.
    has_earlier: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> left_factors: array<vec4f>;
@group(0) @binding(1) var<storage> right_factors: array<vec4f>;
@group(0) @binding(2) var<storage> sums: array<Sum>;
@group(0) @binding(3) var<storage> step_sizes: array<f32>;
// Between the two whole batches, from other slices of the gradients.
@group(0) @binding(4) var<storage> earlier: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> tile: array<vec4f>;

const LIES_ALONG_K = false;
const NONE = 1u << 31;

// Where the workgroup's values start in the tile, counted in squares.
var<private> corner: vec2u;

fn left(row: u32, vector: u32) -> vec4f {
    return left_factors[row * job.left_stride + job.left_start + corner.y + vector];
}

// A sum's rows. `z` takes a row to the right side's, and `w` to its step size unless it is NONE. Both may wrap around.
fn rows_of(index: u32) -> vec4u {
    let sum = sums[index];
    return vec4u(sum.first_row, sum.end_row, sum.across - sum.first_row, select(sum.weights - 1 - sum.first_row, NONE, sum.weights == 0));
}

fn right(row: u32, vector: u32, rows: vec4u) -> vec4f {
    let values = right_factors[(row + rows.z) * job.right_stride + job.right_start + corner.x + vector];
    if rows.w == NONE {
        return values;
    }
    return values * step_sizes[row + rows.w];
}

fn equal_tokens(sum: Sum, at: vec2u) -> mat4x4f {
    let a = left(sum.first_row, at.y);
    let b = right(sum.across, at.x, vec4u(0, 0, 0, NONE));
    return mat4x4f(vec4f(b == a.xxxx), vec4f(b == a.yyyy), vec4f(b == a.zzzz), vec4f(b == a.wwww));
}

fn earlier_square(at: vec2u) -> mat4x4f {
    let stride = job.right_stride;
    let first = 4 * (job.left_start + at.y) * stride + job.right_start + at.x;
    return mat4x4f(earlier[first], earlier[first + stride], earlier[first + 2 * stride], earlier[first + 3 * stride]);
}

fn add_product(total: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(fma(a[0], b[0], total[0]), fma(a[1], b[1], total[1]), fma(a[2], b[2], total[2]), fma(a[3], b[3], total[3]));
}

fn write(values: mat4x4f, at: u32, stride: u32) {
    var square = values;
    if job.resume != 0 {
        square += mat4x4f(tile[at], tile[at + stride], tile[at + 2 * stride], tile[at + 3 * stride]);
    }
    tile[at] = square[0];
    tile[at + stride] = square[1];
    tile[at + 2 * stride] = square[2];
    tile[at + 3 * stride] = square[3];
}

// A square on the diagonal, made exactly symmetric. A point against itself is known, and is left to the host.
fn symmetric(upper: mat4x4f) -> mat4x4f {
    let a = upper[0];
    let b = upper[1];
    let c = upper[2];
    return mat4x4f(vec4f(0, a.yzw), vec4f(a.y, 0, b.zw), vec4f(a.z, b.z, 0, c.w), vec4f(a.w, b.w, c.w, 0));
}

fn finish(cosines: mat4x4f, at: vec2u) {
    if job.is_diagonal == 0 || at.x > at.y {
        write(cosines, 4 * at.y * job.stride + at.x, job.stride);
        if at.x < job.mirrored {
            write(transpose(cosines), job.mirror_start + 4 * at.x * job.mirror_stride + at.y, job.mirror_stride);
        }
    } else if at.x == at.y {
        write(symmetric(cosines), 4 * at.y * job.stride + at.x, job.stride);
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    if job.is_diagonal != 0 && (group.x + 1) * WIDTH <= group.y * HEIGHT {
        return;
    }
    thread = index;
    corner = group.xy * vec2u(WIDTH, HEIGHT) / 4;

    var held: Share;
    var total: Share;
    fetch(rows_of(job.first_sum));
    for (var sum = job.first_sum; sum < job.end_sum; sum++) {
        var dots = product(rows_of(sum), rows_of(sum + 1));
        let then = sums[sum].then;
        for (var square = 0u; square < SQUARES; square++) {
            switch then {
                case HOLD: { held[square] = dots[square]; }
                case HOLD_MORE: { held[square] += dots[square]; }
                case MULTIPLY: { total[square] = add_product(total[square], dots[square], held[square]); }
                case MATCH: { held[square] = equal_tokens(sums[sum], place(square)); }
                default: { total[square] += dots[square]; }
            }
        }
    }
    for (var square = 0u; square < SQUARES; square++) {
        if job.has_earlier != 0 {
            total[square] += earlier_square(corner + place(square));
        }
        finish(total[square], corner + place(square));
    }
}
