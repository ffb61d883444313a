// Keeps each column's largest values, with the rows that they came from, as a heap whose root is
// the least of them. A thread takes one column.
//
// Most values are no better than that root, so a thread mostly reads and compares.

fn score(value: f32) -> f32 {
    return select(value, abs(value), job.by_size != 0);
}

fn held(slot: u32, column: u32) -> f32 {
    return score(bitcast<f32>(kept[slot * job.stride + column]));
}

fn put(slot: u32, column: u32, value: u32, point: u32) {
    kept[slot * job.stride + column] = value;
    kept[(job.count + slot) * job.stride + column] = point;
}

// Puts a value in the root's place, and lets it sink to its own.
fn admit(column: u32, value: f32, point: u32) {
    var slot = 0u;
    for (var child = 1u; child < job.count; child = 2 * slot + 1) {
        if child + 1 < job.count && held(child + 1, column) < held(child, column) {
            child++;
        }
        if held(child, column) >= score(value) {
            break;
        }
        put(slot, column, kept[child * job.stride + column], kept[(job.count + child) * job.stride + column]);
        slot = child;
    }
    put(slot, column, bitcast<u32>(value), point);
}

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var least = held(0, id.x);
    for (var first = 0u; first < job.rows; first += 4) {
        let values = four_rows(first, id.x);
        for (var row = 0u; row < 4; row++) {
            if score(values[row]) > least && counts(first + row, id.x) {
                admit(id.x, values[row], job.first_row + first + row);
                least = held(0, id.x);
            }
        }
    }
}
