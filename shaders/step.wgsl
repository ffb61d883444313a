// What the kernels that run a program have in common. It is put in front of each of them.
//
// `values` holds rows. A row is one number for every point, so neighbouring threads, which take
// neighbouring points, read neighbouring words. Each thread takes four points as one vector.

struct Step {
    kind: u32,
    // The first row written, and the number of rows.
    out: u32,
    rows: u32,
    // The operands: a first row, or a place in the constants. What serves row i lies i / stretch % period after it.
    a: u32,
    a_stretch: u32,
    a_period: u32,
    b: u32,
    b_stretch: u32,
    b_period: u32,
    // Which derivative of a function is wanted, or the columns of a table.
    order: u32,
    // The bits of the function's own constant.
    constant: u32,
}

// Some results of a chain of steps. One dispatch runs many that do not depend on each other.
struct Piece {
    first_step: u32,
    end_step: u32,
    // Its first row, counted from the steps' first or within its part.
    first: u32,
    // Where its part of a plan starts in the tables, and which of that part's groups and columns it takes.
    part: u32,
    place: u32,
    // The terms that are to be taken. The results hold the sums of any earlier ones.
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
// The parts of plans. A part has where its groups, rows, columns and terms start, and then how many there are of each.
// Each of those has an offset in the left operand, in the right, and in the result, and their offsets add up.
@group(0) @binding(2) var<storage> tables: array<vec4u>;
// What is the same for every point: weights and constants.
@group(0) @binding(3) var<storage> constants: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> values: array<vec4f>;

// An operand's top bit says that it lies in the constants.
const CONSTANT = 1u << 31;

fn constant_at(index: u32) -> vec4f {
    return vec4f(constants[index / 4][index % 4]);
}

// Four points' numbers, from a row or from the constants.
fn value_at(place: u32, points: u32) -> vec4f {
    if (place & CONSTANT) != 0 {
        return constant_at(place - CONSTANT);
    }
    return values[place * job.stride + points];
}

// Four of those, whose loads are in flight together.
fn four_at(start: u32, offsets: vec4u, points: u32) -> mat4x4f {
    let at = (start & (CONSTANT - 1)) + offsets;
    if (start & CONSTANT) != 0 {
        return mat4x4f(constant_at(at.x), constant_at(at.y), constant_at(at.z), constant_at(at.w));
    }
    let own = at * job.stride + points;
    return mat4x4f(values[own.x], values[own.y], values[own.z], values[own.w]);
}
