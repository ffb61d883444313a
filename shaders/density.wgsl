// Adds the exponentials of each row's values to a sum.
//
// A sum is kept as the greatest value so far, and the sum divided by that value's exponential, so
// it neither overflows nor vanishes.

var<workgroup> parts: array<vec2f, THREADS>;

// Far below 0 the builtin's accuracy is not promised.
fn falling(x: vec4f) -> vec4f {
    return select(vec4f(0), exp(max(x, vec4f(-80))), x > vec4f(-80));
}

fn joined(a: vec2f, b: vec2f) -> vec2f {
    let greatest = max(a.x, b.x);
    return vec2f(greatest, dot(vec2f(a.y, b.y), falling(vec4f(a.x, b.x, a.x, b.x) - greatest).xy));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    row = group.x;
    var own = vec2f(LOWEST, 0);
    for (var vector = thread; vector < job.stride; vector += THREADS) {
        let values = select(vec4f(LOWEST), cosines(vector) * felt(vector), counts(vector));
        let greatest = max(max(values.x, values.y), max(values.z, values.w));
        own = joined(own, vec2f(greatest, dot(select(vec4f(), falling(values - greatest), counts(vector)), vec4f(1))));
    }
    parts[thread] = own;
    for (var half = THREADS / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread < half {
            parts[thread] = joined(parts[thread], parts[thread + half]);
        }
    }
    if thread == 0 {
        let sum = joined(vec2f(recall(0), recall(1)), parts[0]);
        keep(0, sum.x);
        keep(1, sum.y);
    }
}
