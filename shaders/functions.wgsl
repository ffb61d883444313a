// The elementwise functions. Each gives its value, slope and curvature, for four points.
//
// Slopes come from z, never from the value, which has no digits to spare in a saturated unit. The
// built-in tanh and sin are avoided: one overflows on some drivers, and the other is promised to
// eleven bits only.

alias Derivatives = mat3x4f;

const ZERO = vec4f(0);
const ONE = vec4f(1);

fn derivatives(function: u32, z: vec4f, constant: f32) -> Derivatives {
    switch function {
        case 0: { return sigmoid(z); }
        case 1: { return hyperbolic_tangent(z); }
        case 2: { return leaky_relu(z, constant); }
        case 3: { return elu(z, constant); }
        case 4: { return gelu(z); }
        case 5: { return gelu_tanh(z); }
        case 6: { return gated(z, sigmoid(z)); }
        case 7: { return softplus(z); }
        case 8: { return sine(z, 0, 1); }
        case 9: { return sine(z, 0.5, 0.5); }
        case 10: { return Derivatives(exp(z), exp(z), exp(z)); }
        case 11: { return reciprocal(z); }
        case 12: { return Derivatives(log(z), 1 / z, -1 / (z * z)); }
        case 13: { return square_root(z); }
        case 14: { return scaled_sine(z, constant); }
        case 15: { return error_function(z); }
        case 16: { return Derivatives(trunc(z), ZERO, ZERO); }
        default: { return Derivatives(select(ZERO, ONE, z > ZERO), ZERO, ZERO); }
    }
}

// exp(z) - 1, for z up to 0.
fn exp_m1(z: vec4f) -> vec4f {
    let series = z * (1 + z / 2 * (1 + z / 3 * (1 + z / 4 * (1 + z / 5 * (1 + z / 6 * (1 + z / 7 * (1 + z / 8)))))));
    return select(exp(z) - 1, series, z > vec4f(-0.5));
}

fn sigmoid(z: vec4f) -> Derivatives {
    let e = exp(-abs(z));
    let high = 1 / (1 + e);
    let low = e * high;
    return Derivatives(select(low, high, z > ZERO), high * low, high * low * (low - high) * sign(z));
}

fn hyperbolic_tangent(z: vec4f) -> Derivatives {
    let m = exp_m1(-2 * abs(z));
    let value = -sign(z) * m / (2 + m);
    let slope = 4 * sigmoid(2 * z)[1];
    return Derivatives(value, slope, -2 * value * slope);
}

fn leaky_relu(z: vec4f, leak: f32) -> Derivatives {
    let slope = select(vec4f(leak), ONE, z > ZERO);
    return Derivatives(slope * z, slope, ZERO);
}

fn elu(z: vec4f, alpha: f32) -> Derivatives {
    let below = min(z, ZERO);
    let slope = alpha * exp(below);
    return Derivatives(select(alpha * exp_m1(below), z, z > ZERO), select(slope, ONE, z > ZERO), select(slope, ZERO, z > ZERO));
}

// z times a gate, by the product rule.
fn gated(z: vec4f, gate: Derivatives) -> Derivatives {
    return Derivatives(z * gate[0], gate[0] + z * gate[1], 2 * gate[1] + z * gate[2]);
}

// The normal distribution's tail beyond |z|, over its density there. It is fitted by least squares
// for |z| up to 15, to a relative 2e-7.
fn mills_ratio(z: vec4f) -> vec4f {
    let t = 1 / (1 + 0.25 * abs(z));
    let high = 0.48461825 + t * (-0.48320022 + t * (0.71176803 + t * (-0.3672456 + t * 0.061008442)));
    return t * (0.25013942 + t * (0.24722134 + t * (0.25799957 + t * (0.091004685 + t * high))));
}

fn error_function(z: vec4f) -> Derivatives {
    let slope = 1.1283792 * exp(-z * z);
    // Near 0, one less the tails would cancel.
    let q = 2 * z * z;
    let near = slope * z * (1 + q / 3 * (1 + q / 5 * (1 + q / 7 * (1 + q / 9 * (1 + q / 11 * (1 + q / 13))))));
    let far = sign(z) * (1 - 0.70710678 * slope * mills_ratio(1.4142135 * z));
    return Derivatives(select(far, near, abs(z) < vec4f(0.5)), slope, -2 * z * slope);
}

fn gelu(z: vec4f) -> Derivatives {
    let density = 0.3989423 * exp(-0.5 * z * z);
    let tail = density * mills_ratio(z);
    return gated(z, Derivatives(select(tail, 1 - tail, z > ZERO), density, -z * density));
}

fn gelu_tanh(z: vec4f) -> Derivatives {
    let linear = 1.5957692;
    let cubic = 0.071354814;
    let near = clamp(z, vec4f(-20), vec4f(20));
    let gate = sigmoid(near * (linear + cubic * near * near));
    let rate = linear + 3 * cubic * near * near;
    return gated(z, Derivatives(gate[0], gate[1] * rate, gate[2] * rate * rate + gate[1] * 6 * cubic * near));
}

fn softplus(z: vec4f) -> Derivatives {
    // ln(1 + e) = 2 artanh(s), where s is at most 1/3.
    let e = exp(-abs(z));
    let s = e / (2 + e);
    let q = s * s;
    let series = 1 + q * (1.0 / 3 + q * (1.0 / 5 + q * (1.0 / 7 + q * (1.0 / 9 + q * (1.0 / 11 + q / 13)))));
    let slope = sigmoid(z);
    return Derivatives(max(z, ZERO) + 2 * s * series, slope[0], slope[1]);
}

// centre + amplitude sin z.
fn sine(z: vec4f, centre: f32, amplitude: f32) -> Derivatives {
    let k = round(z * 0.31830987);
    // Pi in three parts, the first two so short that their products with k are exact. The clamps
    // also keep a compiler from adding the parts up again.
    let coarse = clamp(z - k * 3.140625, vec4f(-1e6), vec4f(1e6));
    let fine = clamp(coarse - k * (2029.0 / 2097152), vec4f(-4), vec4f(4));
    let r = clamp(fine - k * 1.509958e-7, vec4f(-2), vec4f(2));
    let q = r * r;
    let size = amplitude * (1 - 4 * fract(0.5 * k));
    let odd = size * r * (1 - q / 6 * (1 - q / 20 * (1 - q / 42 * (1 - q / 72 * (1 - q / 110 * (1 - q / 156))))));
    let even = size * (1 - q / 2 * (1 - q / 12 * (1 - q / 30 * (1 - q / 56 * (1 - q / 90 * (1 - q / 132))))));
    return Derivatives(centre + odd, even, -odd);
}

fn scaled_sine(z: vec4f, omega: f32) -> Derivatives {
    let plain = sine(omega * z, 0, 1);
    return Derivatives(plain[0], omega * plain[1], omega * omega * plain[2]);
}

fn reciprocal(z: vec4f) -> Derivatives {
    let r = select(1 / z, ZERO, abs(z) < vec4f(0x1p-126));
    return Derivatives(r, -r * r, 2 * r * r * r);
}

fn square_root(z: vec4f) -> Derivatives {
    let root = sqrt(z);
    let r = reciprocal(root)[0];
    return Derivatives(root, 0.5 * r, -0.25 * r * r * r);
}
