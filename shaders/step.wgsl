// What the kernels that run a program have in common. It is put in front of each of them.
//
// `values` holds rows. A row is one number for every point, so neighbouring threads, which take
// neighbouring points, read neighbouring words. Each thread takes four points as one vector.

struct Step {
    kind: u32,
    // The first row written, and the number of rows.
    out: u32,
    rows: u32,
    // The operands: a first row, or a place in the constants.
    a: u32,
    b: u32,
    // The number of input rows, where it is not that of the output.
    depth: u32,
    // Which derivative of a function is wanted, and the function's own constant.
    order: u32,
    constant: f32,
}

// Some rows of a chain of steps. One dispatch runs many that do not depend on each other.
struct Piece {
    first_step: u32,
    end_step: u32,
    // Counted from the steps' first row.
    first_row: u32,
    // The terms of a dense layer's sums that are to be taken. Term 0 is the bias.
    first_term: u32,
    end_term: u32,
}

struct Job {
    first_piece: u32,
    pieces: u32,
    // The vectors in a row.
    stride: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> steps: array<Step>;
@group(0) @binding(1) var<storage> pieces: array<Piece>;
// What is the same for every point: weights and constants.
@group(0) @binding(2) var<storage> constants: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> values: array<vec4f>;
