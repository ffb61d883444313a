// The arithmetic of product.wgsl in f32, on the GPU's ordinary units.

// The threads across the tile, and down it.
const GRID = vec2u(WIDTH / 4 / ACROSS, HEIGHT / 4 / DOWN);

// The extra vector spreads a column over the memory banks.
var<workgroup> staged: array<array<vec4f, (HEIGHT + WIDTH) / 4 + 1>, STAGES * DEPTH>;
var<private> running: Share;

// Where one of the thread's squares lies in the tile, counted in squares. 32 neighbouring threads cover
// 8 by 4 squares, so both a tile and its mirror image are written in whole cache sectors.
fn place(square: u32) -> vec2u {
    let own = vec2u(thread % 8 + thread / (8 * GRID.y) * 8, thread / 8 % GRID.y);
    return own + GRID * vec2u(square % ACROSS, square / ACROSS);
}

fn stash(row: u32, vector: u32, values: vec4f) {
    staged[row][vector] = values;
}

fn add_row(row: u32) {
    for (var square = 0u; square < SQUARES; square++) {
        let a = staged[stage + row][place(square).y];
        let b = staged[stage + row][HEIGHT / 4 + place(square).x];
        let sums = running[square];
        running[square] = mat4x4f(fma(a.xxxx, b, sums[0]), fma(a.yyyy, b, sums[1]), fma(a.zzzz, b, sums[2]), fma(a.wwww, b, sums[3]));
    }
}

fn add_four_rows(row: u32) {
    add_row(row);
    add_row(row + 1);
    add_row(row + 2);
    add_row(row + 3);
}

// Adds the present stage, of whose rows only so many may differ from 0.
fn multiply(rows: u32) {
    if rows >= DEPTH {
        // A compiler unrolls this loop, and can then fetch each row's values ahead of their use.
        for (var row = 0u; row < DEPTH; row += 4) {
            add_four_rows(row);
        }
    } else {
        for (var row = 0u; row < rows; row += 4) {
            add_four_rows(row);
        }
    }
}

// The sums so far. They start again from 0.
fn take() -> Share {
    let sums = running;
    running = Share();
    return sums;
}
