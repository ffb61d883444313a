// Sums outer products over the points: a batch's gradient, from its sensitivities and inputs.
//
// It is the product of the two factors, with the points as the terms. A workgroup takes one piece of
// an outer product and one span of the points, and adds to that span's own part of the sums.

struct Piece {
    // The first row of each factor, and the number of rows.
    left: u32,
    left_rows: u32,
    right: u32,
    right_rows: u32,
    // Where its sums start in a part, and how far apart their rows are.
    out: u32,
    out_stride: u32,
}

struct Job {
    first_piece: u32,
    first_point: u32,
    end_point: u32,
    span: u32,
    // The length of a padded row of the values, and of a part of the sums.
    stride: u32,
    part_stride: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> pieces: array<Piece>;
@group(0) @binding(1) var<storage> values: array<f32>;
@group(0) @binding(2) var<storage, read_write> sums: array<f32>;

const LIES_ALONG_K = true;

// A longer sum is taken in several, since one long f32 sum loses digits.
const LONGEST_SUM = 256u;

var<private> piece: Piece;

// Four of a factor's rows at one point. The last row stands in for any beyond it.
fn four_rows(first: u32, count: u32, point: u32, vector: u32) -> vec4f {
    let at = (first + min(4 * vector + vec4u(0, 1, 2, 3), vec4u(count - 1))) * job.stride + point;
    return vec4f(values[at.x], values[at.y], values[at.z], values[at.w]);
}

fn left(point: u32, vector: u32) -> vec4f {
    return four_rows(piece.left, piece.left_rows, point, vector);
}

fn right(point: u32, vector: u32, run: vec4u) -> vec4f {
    return four_rows(piece.right, piece.right_rows, point, vector);
}

fn write_row(row: u32, first_column: u32, start: u32, terms: vec4f) {
    for (var column = 0u; column < 4; column++) {
        if row < piece.left_rows && first_column + column < piece.right_rows {
            sums[start + row * piece.out_stride + first_column + column] += terms[column];
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    thread = index;
    piece = pieces[job.first_piece + group.x];
    let start = job.first_point + group.y * job.span;
    let end = min(start + job.span, job.end_point);

    var total: Share;
    fetch(vec4u(start, end, 0, 0));
    for (var first = start; first < end; first += LONGEST_SUM) {
        var part = product(vec4u(first, min(first + LONGEST_SUM, end), 0, 0), vec4u(first + LONGEST_SUM, end, 0, 0));
        for (var square = 0u; square < SQUARES; square++) {
            total[square] += part[square];
        }
    }
    for (var square = 0u; square < SQUARES; square++) {
        let own = 4 * place(square);
        for (var row = 0u; row < 4; row++) {
            write_row(own.y + row, own.x, group.y * job.part_stride + piece.out, total[square][row]);
        }
    }
}
