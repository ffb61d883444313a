// The fused Gram kernel: sum over layers of (A A^T) * (D D^T), scaled, and written once.
//
// A workgroup makes 128 rows by 64 columns, and each thread keeps 8 by 4 of them in registers
// through all layers. The factors' rows arrive in stages of up to 16, through workgroup memory: one
// stage is fetched while the one before is multiplied. Of a symmetric matrix only the upper half is
// computed, and each value is written to both of its places.

struct GramStage {
    first_row: u32,
    rows: u32,
    then: u32,
}

// What becomes of the running dot products after a stage.
const CONTINUE = 0u;
const HOLD = 1u;
const MULTIPLY = 2u;

// Where the tile lies in the whole matrix.
const DIAGONAL = 2u;

struct Job {
    first_stage: u32,
    end_stage: u32,
    // The vectors in a row of each side's factors.
    left_stride: u32,
    right_stride: u32,
    place: u32,
    // Whether to write the mirror image, and where in `tile` it starts.
    mirrored: u32,
    mirror_start: u32,
    // Whether to add to what an earlier dispatch wrote.
    resume: u32,
}

var<immediate> job: Job;
@group(0) @binding(0) var<storage> left: array<vec4f>;
@group(0) @binding(1) var<storage> right: array<vec4f>;
@group(0) @binding(2) var<storage> stages: array<GramStage>;
// The left points' scales as trained at, then as felt at; then the same for the right points.
@group(0) @binding(3) var<storage> scales: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> tile: array<vec4f>;

var<workgroup> near_left: array<array<array<vec4f, 32>, 16>, 2>;
var<workgroup> near_right: array<array<array<vec4f, 16>, 16>, 2>;

// A thread's values: two squares of four rows each, 64 rows apart.
struct Strip {
    top: mat4x4f,
    bottom: mat4x4f,
}

fn add_outer(sums: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
    return mat4x4f(fma(a.xxxx, b, sums[0]), fma(a.yyyy, b, sums[1]), fma(a.zzzz, b, sums[2]), fma(a.wwww, b, sums[3]));
}

fn add_product(sums: mat4x4f, a: mat4x4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(fma(a[0], b[0], sums[0]), fma(a[1], b[1], sums[1]), fma(a[2], b[2], sums[2]), fma(a[3], b[3], sums[3]));
}

fn add_row(sums: Strip, buffer: u32, row: u32, own: vec2u) -> Strip {
    let b = near_right[buffer][row][own.x];
    return Strip(add_outer(sums.top, near_left[buffer][row][own.y], b), add_outer(sums.bottom, near_left[buffer][row][own.y + 16], b));
}

fn add_four_rows(sums: Strip, buffer: u32, row: u32, own: vec2u) -> Strip {
    return add_row(add_row(add_row(add_row(sums, buffer, row, own), buffer, row + 1, own), buffer, row + 2, own), buffer, row + 3, own);
}

// A thread's share of a stage: two vectors of the left side and one of the right.
fn fetch(stage: GramStage, corner: vec2u, thread: u32) -> mat3x4f {
    if thread / 16 >= stage.rows {
        return mat3x4f();
    }
    let row = stage.first_row + thread / 16;
    let at = row * job.left_stride + corner.y + thread % 16;
    return mat3x4f(left[at], left[at + 16], right[row * job.right_stride + corner.x + thread % 16]);
}

// Writes four rows of four values. The scales are multiplied first, which keeps a kernel exactly symmetric.
fn write(square: mat4x4f, at: u32, stride: u32, trained: vec4f, felt: vec4f) {
    var earlier = mat4x4f();
    if job.resume != 0 {
        earlier = mat4x4f(tile[at], tile[at + stride], tile[at + 2 * stride], tile[at + 3 * stride]);
    }
    tile[at] = fma(square[0], trained.x * felt, earlier[0]);
    tile[at + stride] = fma(square[1], trained.y * felt, earlier[1]);
    tile[at + 2 * stride] = fma(square[2], trained.z * felt, earlier[2]);
    tile[at + 3 * stride] = fma(square[3], trained.w * felt, earlier[3]);
}

// `at` counts squares of four by four.
fn finish(cosines: mat4x4f, at: vec2u) {
    var square = cosines;
    if job.place == DIAGONAL && at.x == at.y {
        // A point against itself is known exactly, and is left to the host.
        square[0].x = 0;
        square[1].y = 0;
        square[2].z = 0;
        square[3].w = 0;
    }
    let rights = 2 * job.left_stride + at.x;
    write(square, 4 * at.y * job.right_stride + at.x, job.right_stride, scales[at.y], scales[rights + job.right_stride]);
    if job.mirrored != 0 && (job.place != DIAGONAL || at.x / 32 != at.y / 32) {
        let mirror = job.mirror_start + 4 * at.x * job.left_stride + at.y;
        write(transpose(square), mirror, job.left_stride, scales[rights], scales[job.left_stride + at.y]);
    }
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if job.place == DIAGONAL && group.x / 2 < group.y {
        return;
    }
    let corner = group.xy * vec2u(16, 32);
    // 32 neighbouring threads cover 8 by 4 squares, so both the tile and its mirror image are
    // written in whole cache sectors.
    let own = vec2u(thread % 8 + thread / 128 * 8, thread / 8 % 16);

    var running = Strip();
    var held = Strip();
    var total = Strip();
    var next = stages[job.first_stage];
    var fetched = fetch(next, corner, thread);
    for (var index = job.first_stage; index < job.end_stage; index++) {
        let stage = next;
        let buffer = index % 2;
        near_left[buffer][thread / 16][thread % 16] = fetched[0];
        near_left[buffer][thread / 16][thread % 16 + 16] = fetched[1];
        near_right[buffer][thread / 16][thread % 16] = fetched[2];
        workgroupBarrier();
        if index + 1 < job.end_stage {
            next = stages[index + 1];
            fetched = fetch(next, corner, thread);
        }

        if stage.rows == 16 {
            // With no loop, a compiler fetches each row's values ahead of their use.
            running = add_four_rows(add_four_rows(running, buffer, 0, own), buffer, 4, own);
            running = add_four_rows(add_four_rows(running, buffer, 8, own), buffer, 12, own);
        } else {
            for (var row = 0u; row < stage.rows; row += 4) {
                running = add_four_rows(running, buffer, row, own);
            }
        }

        if stage.then != CONTINUE {
            if stage.then == HOLD {
                held = running;
            } else if stage.then == MULTIPLY {
                total = Strip(add_product(total.top, running.top, held.top), add_product(total.bottom, running.bottom, held.bottom));
            } else {
                total = Strip(total.top + running.top, total.bottom + running.bottom);
            }
            running = Strip();
        }
    }
    finish(total.top, corner + own);
    finish(total.bottom, corner + own + vec2u(0, 16));
}
