// Values times values, point by point: attention, and each point's gradient by a layer's weights. It also takes
// the layers whose weights have too few rows for dense.wgsl. A thread takes four rows by four columns, of four points.

// The offsets of four rows or columns, from `first` on. The last stands in for any beyond it.
fn four_turns(start: u32, first: u32, count: u32) -> array<vec4u, 4> {
    let at = start + min(first + vec4u(0, 1, 2, 3), vec4u(count - 1));
    return array(tables[at.x], tables[at.y], tables[at.z], tables[at.w]);
}

fn add_products(sums: mat4x4f, a: vec4f, b: mat4x4f) -> mat4x4f {
    return mat4x4f(fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2]), fma(a, b[3], sums[3]));
}

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= job.pieces {
        return;
    }
    let piece = pieces[job.first_piece + id.y];
    let step = steps[piece.first_step];
    let starts = tables[piece.part];
    let counts = tables[piece.part + 1];
    let blocks = (counts.z + 3) / 4;
    let group = tables[starts.x + piece.place / blocks];
    let first_column = piece.place % blocks * 4;
    var rows = four_turns(starts.y, piece.first, counts.y);
    var columns = four_turns(starts.z, first_column, counts.z);
    let lefts = group.x + vec4u(rows[0].x, rows[1].x, rows[2].x, rows[3].x);
    let rights = group.y + vec4u(columns[0].y, columns[1].y, columns[2].y, columns[3].y);

    var sums: array<mat4x4f, 4>;
    for (var index = piece.first_term; index < piece.end_term; index++) {
        let term = tables[starts.w + index];
        let a = four_at(step.a, lefts + term.x, id.x);
        let b = four_at(step.b, rights + term.y, id.x);
        sums = array(add_products(sums[0], a[0], b), add_products(sums[1], a[1], b), add_products(sums[2], a[2], b), add_products(sums[3], a[3], b));
    }
    for (var row = 0u; row < min(4, counts.y - piece.first); row++) {
        for (var column = 0u; column < min(4, counts.z - first_column); column++) {
            let at = (step.out + group.z + rows[row].z + columns[column].z) * job.stride + id.x;
            var sum = sums[row][column];
            if piece.first_term > 0 {
                sum += values[at];
            }
            values[at] = sum;
        }
    }
}
