// Reads a table's rows by number, and adds to them. `a` has the table or the values to add, and `b` the numbers: one
// for each row, or one for each element. Each point has numbers of its own, so a thread takes its four one by one.

const LOOKUP = 0u;

// Where an element of the `picked` lies in a table of this `length`, at each point. It is `length` if the number is no row's.
fn places(step: Step, element: u32, picked: u32, length: u32, points: u32) -> vec4u {
    let columns = step.order;
    let numbers = value_at(step.b + select(element / columns, element, step.b_period == picked), points);
    let rows = vec4u(clamp(numbers, vec4f(0), vec4f(f32(length / columns - 1))));
    let safe = min(rows, vec4u(length / columns - 1));
    return select(vec4u(length), safe * columns + element % columns, vec4f(safe) == numbers);
}

fn read(step: Step, place: u32, points: u32) -> vec4f {
    if place < step.a_period {
        return value_at(step.a + place, points);
    }
    // It is a NaN, which a constant expression may not be.
    return vec4f(bitcast<f32>(0x7fc00000u | step.order));
}

fn add(step: Step, place: u32, points: u32, term: vec4f) {
    if place < step.rows {
        values[(step.out + place) * job.stride + points] += term;
    }
}

@compute @workgroup_size(32, 4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.y >= job.pieces {
        return;
    }
    let piece = pieces[job.first_piece + id.y];
    let step = steps[piece.first_step];
    // A piece takes one column of some rows, so no two threads add to one place.
    for (var row = piece.first_term; row < piece.end_term; row++) {
        let element = row * step.order + piece.first;
        if step.kind == LOOKUP {
            let at = places(step, element, step.rows, step.a_period, id.x);
            let found = vec4f(read(step, at.x, id.x).x, read(step, at.y, id.x).y, read(step, at.z, id.x).z, read(step, at.w, id.x).w);
            values[(step.out + element) * job.stride + id.x] = found;
        } else {
            let at = places(step, element, step.a_period, step.rows, id.x);
            let own = value_at(step.a + element, id.x);
            add(step, at.x, id.x, vec4f(own.x, 0, 0, 0));
            add(step, at.y, id.x, vec4f(0, own.y, 0, 0));
            add(step, at.z, id.x, vec4f(0, 0, own.z, 0));
            add(step, at.w, id.x, vec4f(0, 0, 0, own.w));
        }
    }
}
