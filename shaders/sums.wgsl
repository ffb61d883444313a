// Adds to each row's sums of interference: of (C felt)^2, |C felt| and (C trained)^2, where C is a cosine
// and the scales are those of its column.

var<workgroup> parts: array<vec3f, THREADS>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    row = group.x;
    var own = mat3x4f();
    for (var vector = thread; vector < job.stride; vector += THREADS) {
        let real = select(vec4f(), cosines(vector), counts(vector));
        let outward = real * felt(vector);
        let inward = real * scales[vector];
        own += mat3x4f(outward * outward, abs(outward), inward * inward);
    }
    parts[thread] = vec4f(1) * own;
    for (var half = THREADS / 2; half > 0; half /= 2) {
        workgroupBarrier();
        if thread < half {
            parts[thread] += parts[thread + half];
        }
    }
    workgroupBarrier();
    if thread < 3 {
        keep(thread, recall(thread) + parts[0][thread]);
    }
}
