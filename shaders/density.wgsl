// Adds the exponentials of each column's values to a sum. A thread takes one column.
//
// The sum is kept as the greatest value so far and the sum divided by that value's exponential, so
// it neither overflows nor vanishes.

const LOWEST = -3e38;

// Far below 0 the builtin's accuracy is not promised.
fn falling(x: vec4f) -> vec4f {
    return select(vec4f(0), exp(max(x, vec4f(-80))), x > vec4f(-80));
}

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let column = id.x;
    var greatest = bitcast<f32>(kept[column]);
    var sum = bitcast<f32>(kept[job.stride + column]);
    for (var first = 0u; first < job.rows; first += 4) {
        let real = vec4(counts(first, column), counts(first + 1, column), counts(first + 2, column), counts(first + 3, column));
        let values = select(vec4f(LOWEST), four_rows(first, column), real);
        let raised = max(max(greatest, max(values.x, values.y)), max(values.z, values.w));
        let terms = select(vec4f(0), falling(values - raised), real);
        sum = sum * falling(vec4f(greatest - raised)).x + dot(terms, vec4f(1));
        greatest = raised;
    }
    kept[column] = bitcast<u32>(greatest);
    kept[job.stride + column] = bitcast<u32>(sum);
}
