// The tiled matrix product that gram.wgsl, dense.wgsl and outer.wgsl share: sum over k of left(k) right(k)^T.
//
// A workgroup makes a tile of HEIGHT by WIDTH values. Each of its threads keeps DOWN by ACROSS squares
// of four by four values in registers. The operands arrive through workgroup memory in stages of DEPTH
// rows, and each stage is fetched while the one before is multiplied. These constants are the variant.
//
// A shader is put together from three parts:
//   this file          moves the operands;
//   the arithmetic     fma.wgsl or matrix_units.wgsl: `stash`, `multiply`, `take` and `place`;
//   the kernel         `left` and `right`, which give four values of a row, and what becomes of the result.

const SQUARES = DOWN * ACROSS;
const THREADS = HEIGHT * WIDTH / (16 * SQUARES);

// A thread's values. Each square is four rows.
alias Share = array<mat4x4f, SQUARES>;

// The vectors of a stage that each thread fetches.
const LEFT_VECTORS = DEPTH * HEIGHT / 4 / THREADS;
const RIGHT_VECTORS = DEPTH * WIDTH / 4 / THREADS;

var<private> thread: u32;
var<private> fetched_left: array<vec4f, LEFT_VECTORS>;
var<private> fetched_right: array<vec4f, RIGHT_VECTORS>;
// Where the present stage starts among the STAGES that workgroup memory holds.
var<private> stage: u32;

// Which vector of which row a thread fetches on its given turn. Neighbouring threads read neighbouring words.
fn fetched_at(turn: u32, vectors: u32) -> vec2u {
    let index = turn * THREADS + thread;
    return select(vec2u(index % vectors, index / vectors), vec2u(index / DEPTH, index % DEPTH), LIES_ALONG_K);
}

// Starts to fetch the first stage of the rows from `rows.x` to `rows.y`. Any beyond those count as 0.
// `right` is also given the run, in whose `z` and `w` a kernel may keep what it likes.
fn fetch(rows: vec4u) {
    for (var turn = 0u; turn < LEFT_VECTORS; turn++) {
        let at = fetched_at(turn, HEIGHT / 4);
        fetched_left[turn] = vec4f();
        if rows.x + at.y < rows.y {
            fetched_left[turn] = left(rows.x + at.y, at.x);
        }
    }
    for (var turn = 0u; turn < RIGHT_VECTORS; turn++) {
        let at = fetched_at(turn, WIDTH / 4);
        fetched_right[turn] = vec4f();
        if rows.x + at.y < rows.y {
            fetched_right[turn] = right(rows.x + at.y, at.x, rows);
        }
    }
}

// The product over these rows, whose first stage has been fetched. It goes on to fetch that of the `next`.
fn product(rows: vec4u, next: vec4u) -> Share {
    for (var first = rows.x; first < rows.y; first += DEPTH) {
        stage = (stage + DEPTH) % (STAGES * DEPTH);
        if STAGES == 1 {
            workgroupBarrier();
        }
        // A staged row has the left operand's values, and then the right's.
        for (var turn = 0u; turn < LEFT_VECTORS; turn++) {
            let at = fetched_at(turn, HEIGHT / 4);
            stash(stage + at.y, at.x, fetched_left[turn]);
        }
        for (var turn = 0u; turn < RIGHT_VECTORS; turn++) {
            let at = fetched_at(turn, WIDTH / 4);
            stash(stage + at.y, HEIGHT / 4 + at.x, fetched_right[turn]);
        }
        workgroupBarrier();
        fetch(select(next, vec4u(first + DEPTH, rows.yzw), first + DEPTH < rows.y));
        multiply(rows.y - first);
    }
    return take();
}
