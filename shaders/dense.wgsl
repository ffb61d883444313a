// A dense layer, forward or backward, with the chain of steps that follows it: its activation and slopes.
//
// It is the product of the weights with the input rows, which start at `a`. The bias is one more term, whose
// input is 1. From `b` on, the constants hold each group of eight outputs' biases and then their weights, term by term.

const LIES_ALONG_K = false;

var<private> layer: Step;
// The workgroup's first vector of points, and its first vector of outputs.
var<private> corner: vec2u;

fn left(term: u32, vector: u32) -> vec4f {
    // The last output stands in for any beyond it.
    let own = min(corner.y + vector, (layer.rows - 1) / 4);
    return constants[layer.b / 4 + (own / 2 * (1 + layer.depth) + term) * 2 + own % 2];
}

fn right(term: u32, vector: u32) -> vec4f {
    if term == 0 {
        return vec4f(1);
    }
    return values[(layer.a + term - 1) * job.stride + corner.x + vector];
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) index: u32) {
    let piece = pieces[job.first_piece + group.y];
    thread = index;
    layer = steps[piece.first_step];
    corner = vec2u(group.x * WIDTH, piece.first_row) / 4;

    let terms = vec2u(piece.first_term, piece.end_term);
    fetch(terms);
    var sums = product(terms, vec2u());
    for (var square = 0u; square < SQUARES; square++) {
        let own = corner + place(square);
        for (var row = 0u; row < 4; row++) {
            let at = (layer.out + 4 * own.y + row) * job.stride + own.x;
            if 4 * own.y + row < layer.rows {
                if piece.first_term > 0 {
                    sums[square][row] += values[at];
                }
                values[at] = sums[square][row];
            }
        }
    }
    // This loop ends at the layer's edge, so a compiler does not copy the chain for each square.
    for (var square = 0u; square < SQUARES && 4 * (corner.y + place(square).y) < layer.rows; square++) {
        let own = corner + place(square);
        chain(piece.first_step + 1, piece.end_step, 4 * own.y, own.x);
    }
}
