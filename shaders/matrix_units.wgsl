// The arithmetic of product.wgsl on matrix units, for operands that are no larger than 1.
//
// The units multiply f16 and add in f32. Each value is scaled up and split into two halves, x = high + low.
// A product is then high high + high low + low high, which is short by only 2^-22 of itself.
//
// A subgroup of LANES threads multiplies UNIT by UNIT matrices together. Which thread holds which of
// their values is hidden, so finished sums go through workgroup memory, a band at a time. A band has
// one square for each thread.

const SCALE = 0x1p14f;

// The values across a band and down it; the same for a subgroup's part of the tile; and that in matrices.
const BAND_WIDTH = min(32, 16 * LANES / UNIT);
const BAND = vec2u(BAND_WIDTH, 16 * LANES / BAND_WIDTH);
const PART = BAND * vec2u(ACROSS, DOWN);
const MATRICES = PART / UNIT;

// Rows are padded, which spreads a column over the memory banks.
const STAGED_ROW = HEIGHT + WIDTH + 8;
const BAND_ROW = BAND.x + 4;

var<workgroup> high: array<f16, STAGES * DEPTH * STAGED_ROW>;
var<workgroup> low: array<f16, STAGES * DEPTH * STAGED_ROW>;
var<workgroup> bands: array<f32, THREADS / LANES * BAND.y * BAND_ROW>;
var<private> running: array<array<Sums, MATRICES.x>, MATRICES.y>;

// Where the subgroup's part starts in the tile.
fn part() -> vec2u {
    let subgroup = thread / LANES;
    return PART * vec2u(subgroup % (WIDTH / PART.x), subgroup / (WIDTH / PART.x));
}

// Where the thread's square starts in a band.
fn in_band() -> vec2u {
    let lane = thread % LANES;
    return 4 * vec2u(lane % (BAND.x / 4), lane / (BAND.x / 4));
}

// Where a band starts in the subgroup's part.
fn band(square: u32) -> vec2u {
    return BAND * vec2u(square % ACROSS, square / ACROSS);
}

// Where one of the thread's squares lies in the tile, counted in squares.
fn place(square: u32) -> vec2u {
    return (part() + band(square) + in_band()) / 4;
}

fn stash(row: u32, vector: u32, values: vec4f) {
    // The high half is rounded by its bits, because a compiler may drop a conversion to f16 and back.
    let scaled = values * SCALE;
    let rounded = bitcast<vec4f>((bitcast<vec4u>(scaled) + 0x1000) & vec4u(0xffffe000));
    let halves = array(vec4h(rounded), vec4h(scaled - rounded));
    for (var index = 0u; index < 4; index++) {
        high[row * STAGED_ROW + 4 * vector + index] = halves[0][index];
        low[row * STAGED_ROW + 4 * vector + index] = halves[1][index];
    }
}

fn add_rows(row: u32) {
    let start = part() + (stage + row) * STAGED_ROW + vec2u(HEIGHT, 0);
    var right_high: array<Right, MATRICES.x>;
    var right_low: array<Right, MATRICES.x>;
    for (var x = 0u; x < MATRICES.x; x++) {
        right_high[x] = coopLoadT<Right>(&high[start.x + x * UNIT], STAGED_ROW);
        right_low[x] = coopLoadT<Right>(&low[start.x + x * UNIT], STAGED_ROW);
    }
    for (var y = 0u; y < MATRICES.y; y++) {
        let left_high = coopLoad<Left>(&high[start.y + y * UNIT], STAGED_ROW);
        let left_low = coopLoad<Left>(&low[start.y + y * UNIT], STAGED_ROW);
        for (var x = 0u; x < MATRICES.x; x++) {
            let small = coopMultiplyAdd(left_high, right_low[x], coopMultiplyAdd(left_low, right_high[x], running[y][x]));
            running[y][x] = coopMultiplyAdd(left_high, right_high[x], small);
        }
    }
}

// Adds the present stage, of whose rows only so many may differ from 0.
fn multiply(rows: u32) {
    for (var row = 0u; row < DEPTH; row += UNIT) {
        if row < rows {
            add_rows(row);
        }
    }
}

fn banded(at: u32) -> vec4f {
    return vec4f(bands[at], bands[at + 1], bands[at + 2], bands[at + 3]);
}

// What takes the operands' scale out of a product. Some drivers pick the size of a subgroup themselves. With
// another than LANES, the results would be wrong only now and then. This makes them all NaN, which no check passes.
fn unscaling() -> f32 {
    return bitcast<f32>(select(0x7fc00000u, bitcast<u32>(1 / (SCALE * SCALE)), subgroupAdd(1u) == LANES));
}

// The sums so far. They start again from 0.
fn take() -> Share {
    let start = thread / LANES * BAND.y * BAND_ROW;
    let factor = unscaling();
    var sums: Share;
    for (var square = 0u; square < SQUARES; square++) {
        let first = band(square) / UNIT;
        subgroupBarrier();
        for (var y = 0u; y < BAND.y / UNIT; y++) {
            for (var x = 0u; x < BAND.x / UNIT; x++) {
                coopStoreT(running[first.y + y][first.x + x], &bands[start + (y * BAND_ROW + x) * UNIT], BAND_ROW);
                running[first.y + y][first.x + x] = Sums();
            }
        }
        subgroupBarrier();
        let at = start + in_band().y * BAND_ROW + in_band().x;
        sums[square] = factor * mat4x4f(banded(at), banded(at + BAND_ROW), banded(at + 2 * BAND_ROW), banded(at + 3 * BAND_ROW));
    }
    return sums;
}
