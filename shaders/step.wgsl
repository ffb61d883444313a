// What the kernels that run a program have in common. It is put in front of each of them.
//
// `values` holds rows. A row is one number for every point, so neighbouring threads, which take
// neighbouring points, read neighbouring words. Each thread takes four points as one vector.

// One step of a program, or a few of its rows. One dispatch runs many that do not depend on each other.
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

struct Job {
    first_step: u32,
    steps: u32,
    // The vectors in a row.
    stride: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> steps: array<Step>;
// What is the same for every point: weights and constants.
@group(0) @binding(1) var<storage> constants: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> values: array<vec4f>;
