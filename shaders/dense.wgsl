// Weights times values: a dense layer or a convolution, forward or backward, at one of its positions. The chain of steps
// that follows a plain dense layer goes with it: its bias, its activation and its slopes.
//
// From `a` on, the constants hold the weights, with those of neighbouring rows side by side. The inputs start at `b`.

const LIES_ALONG_K = false;

// Where the part's lists start, and its number of rows.
var<private> starts: vec4u;
var<private> rows: u32;
// Where the workgroup's weights, inputs and results start.
var<private> origin: vec3u;
// The workgroup's first vector of points, and its first vector of rows.
var<private> corner: vec2u;

fn left(term: u32, vector: u32) -> vec4f {
    // The last row stands in for any beyond it.
    let row = 4 * min(corner.y + vector, (rows - 1) / 4);
    return constants[(origin.x + tables[starts.y + row].x + tables[starts.w + term].x) / 4];
}

fn right(term: u32, vector: u32, run: vec4u) -> vec4f {
    return values[(origin.y + tables[starts.w + term].y) * job.stride + corner.x + vector];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    let piece = pieces[job.first_piece + group.y];
    let layer = steps[piece.first_step];
    let counts = tables[piece.part + 1];
    thread = index;
    starts = tables[piece.part];
    rows = counts.y;
    let position = tables[starts.x + piece.place / counts.z] + tables[starts.z + piece.place % counts.z];
    origin = vec3u(layer.a - CONSTANT, layer.b, layer.out) + position.xyz;
    corner = vec2u(group.x * WIDTH, piece.first) / 4;

    let terms = vec4u(piece.first_term, piece.end_term, 0, 0);
    fetch(terms);
    var sums = product(terms, vec4u());
    for (var square = 0u; square < SQUARES; square++) {
        let own = corner + place(square);
        for (var row = 0u; row < 4; row++) {
            if 4 * own.y + row < rows {
                let at = (origin.z + tables[starts.y + 4 * own.y + row].z) * job.stride + own.x;
                if piece.first_term > 0 {
                    sums[square][row] += values[at];
                }
                values[at] = sums[square][row];
            }
        }
    }
    // This loop ends at the layer's edge, so a compiler does not copy the chain for each square.
    for (var square = 0u; square < SQUARES && 4 * (corner.y + place(square).y) < rows; square++) {
        let own = corner + place(square);
        chain(piece.first_step + 1, piece.end_step, 4 * own.y, own.x);
    }
}
