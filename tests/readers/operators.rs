//! Each operator against its definition, through the graph that a tracer would hand over.

use std::f64::consts::TAU;

use gradgram::ndarray::{Array1, array};
use gradgram::operators::OperatorGraph;
use gradgram::{Backend, Builder, Engine, Function, Network};
use serde_json::{Value as Json, json};

use crate::common::assert_close;
use crate::{assert_same, names, outputs};

/// The last node's result is the output.
fn lower(shape: Json, constants: Json, trainable: Json, nodes: Vec<Json>) -> Network {
    let output = &nodes.last().unwrap()["outputs"];
    let inputs = json!([{"name": "x", "shape": shape}]);
    let graph =
        json!({"inputs": inputs, "constants": constants, "trainable": trainable, "nodes": nodes, "outputs": output});
    serde_json::from_value::<OperatorGraph>(graph).unwrap().lower(None).unwrap().network
}

fn node(output: &str, call: &str, attributes: Json) -> Json {
    let words: Vec<_> = call.split(' ').collect();
    json!({"operator": words[0], "inputs": words[1..], "outputs": [output], "attributes": attributes})
}

const POINT: [f64; 6] = [-3.5, 0.25, -0.75, 2.0, 1.5, 4.0];

/// One operator on `a`, which is the point as a 1 × 2 × 3 array, plus a parameter of zeros.
fn alone(call: &str, attributes: Json) -> Network {
    let list = |values: &[f64]| json!({"shape": [values.len()], "values": values});
    let mut constants = json!({"zeros": {"shape": [2, 3], "values": vec![0; 6]}, "row": list(&[0.5, -1.0, 3.0])});
    // A name such as `2,-1` stands for those numbers.
    for name in call.split(' ') {
        if let Ok(values) = name.split(',').map(str::parse).collect::<Result<Vec<f64>, _>>() {
            constants[name] = list(&values);
        }
    }
    let before =
        [node("a", "Add x zeros", json!({})), node("size", "Abs a", json!({})), node("up", "Greater a row", json!({}))];
    lower(
        json!([null, 2, 3]),
        constants,
        json!(["zeros"]),
        before.into_iter().chain([node("y", call, attributes)]).collect(),
    )
}

/// Checks the outputs, and their gradients against finite differences.
#[track_caller]
fn check(call: &str, attributes: Json, expected: &[f64]) {
    let network = alone(call, attributes);
    let found = outputs(&network, &POINT);
    assert_eq!(found.len(), expected.len(), "{call}");
    let (engine, points) =
        (Engine::new(Backend::Cpu).unwrap(), Array1::from(POINT.to_vec()).insert_axis(gradgram::ndarray::Axis(0)));
    for (output, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert_close(found, expected, 1e-7 * (1.0 + expected.abs()), format_args!("{call}, output {output}"));
        let gradient = engine.gradients(&network, &points, output).unwrap().into_f64();
        for (input, &slope) in gradient.iter().enumerate().filter(|_| !network.ends_in_softmax()) {
            let at = |step: f64| {
                outputs(&network, &std::array::from_fn::<_, 6, _>(|i| POINT[i] + step * f64::from(i == input)))[output]
            };
            let expected = (at(1e-6) - at(-1e-6)) / 2e-6;
            assert_close(
                slope,
                expected,
                1e-5 * (1.0 + expected.abs()),
                format_args!("{call}, slope {output} by {input}"),
            );
        }
    }
}

#[test]
fn functions_of_each_element() {
    fn sigmoid(x: f64) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }
    let check = |call, attributes, definition: fn(f64) -> f64| check(call, attributes, &POINT.map(definition));
    let plain = |call, definition| check(call, json!({}), definition);
    plain("Relu a", |x| x.max(0.0));
    plain("LeakyRelu a", |x| x.max(0.01 * x));
    check("Elu a", json!({"alpha": 2}), |x| if x > 0.0 { x } else { 2.0 * x.exp_m1() });
    check("Celu a", json!({"alpha": 2}), |x| if x > 0.0 { x } else { 2.0 * (x / 2.0).exp_m1() });
    plain("Selu a", |x| 1.050_701 * if x > 0.0 { x } else { 1.673_263_2 * x.exp_m1() });
    plain("Gelu a", |x| x * (1.0 + libm::erf(x / 2_f64.sqrt())) / 2.0);
    check("Gelu a", json!({"approximate": "tanh"}), |x| x * sigmoid(4.0 / TAU.sqrt() * (x + 0.044715 * x.powi(3))));
    plain("Swish a", |x| x * sigmoid(x));
    check("Swish a", json!({"alpha": 2}), |x| x * sigmoid(2.0 * x));
    plain("Softplus a", |x| x.exp().ln_1p());
    plain("Mish a", |x| x * x.exp().ln_1p().tanh());
    plain("Softsign a", |x| x / (1.0 + x.abs()));
    plain("HardSigmoid a", |x| (0.2 * x + 0.5).clamp(0.0, 1.0));
    plain("HardSwish a", |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0));
    plain("ThresholdedRelu a", |x| if x > 1.0 { x } else { 0.0 });
    plain("PRelu a 0.3", |x| x.max(0.3 * x));
    plain("Sin a", f64::sin);
    plain("Cos a", f64::cos);
    plain("Erf a", libm::erf);
    plain("Erfc a", libm::erfc);
    plain("Exp a", f64::exp);
    plain("Neg a", |x| -x);
    plain("Log size", |x| x.abs().ln());
    plain("Pow a 3", |x| x.powi(3));
    plain("Pow size -1.5", |x| x.abs().powf(-1.5));
    plain("Pow size 0.3", |x| x.abs().powf(0.3));
    plain("Div 3 a", |x| 3.0 / x);
    plain("Clip a  1", |x| x.min(1.0));
    plain("Clip a -1 1e300", |x| x.max(-1.0));
    plain("Mean a size 1", |x| (x + x.abs() + 1.0) / 3.0);
    check("Scaler a", json!({"offset": [1], "scale": [2]}), |x| 2.0 * (x - 1.0));
}

#[test]
fn broadcasts_and_choices() {
    check("Mul a row", json!({}), &[-1.75, -0.25, -2.25, 1.0, -1.5, 12.0]);
    check("Sub a 1,2", json!({"broadcast": 1, "axis": 1}), &[-4.5, -0.75, -1.75, 0.0, -0.5, 2.0]);
    check("Max a row", json!({}), &[0.5, 0.25, 3.0, 2.0, 1.5, 4.0]);
    check("Where up a 7", json!({}), &[7.0, 0.25, 7.0, 2.0, 1.5, 4.0]);
    check("Where 1,0,1 a 7", json!({}), &[-3.5, 7.0, -0.75, 2.0, 7.0, 4.0]);
    check("Pad a 0,0,1,0,0,0 9", json!({}), &[9.0, -3.5, 0.25, -0.75, 9.0, 2.0, 1.5, 4.0]);
}

#[test]
fn clipping_keeps_its_digits_far_from_the_bounds() {
    let found = Engine::new(Backend::Cpu)
        .unwrap()
        .predict(&alone("Clip a -5 5", json!({})), &array![[1e9, -1e9, 1e-9, 0.0, 5.0, 6.0]]);
    assert_eq!(found.unwrap().0.into_f64(), array![[5.0, -5.0, f64::from(1e-9_f32), 0.0, 5.0, 5.0]]);
}

#[test]
fn moves() {
    let check =
        |call, attributes, order: &[usize]| check(call, attributes, &Vec::from_iter(order.iter().map(|&at| POINT[at])));
    check("Transpose a", json!({"perm": [2, 0, 1]}), &[0, 3, 1, 4, 2, 5]);
    check("Slice a 1 9e18 -1", json!({}), &[1, 2, 4, 5]);
    check("Slice a -1 -9e18 2 -2", json!({}), &[2, 0, 5, 3]);
    check("Slice a", json!({"starts": [0, 1], "ends": [1, 2]}), &[3, 4, 5]);
    check("Gather a -1,0", json!({"axis": 2}), &[2, 0, 5, 3]);
    check("GatherND a 0,-1", json!({}), &[3, 4, 5]);
    check("ArrayFeatureExtractor a 1", json!({}), &[1, 4]);
    check("Concat a a", json!({"axis": -1}), &[0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5]);
    check("Tile a 1,2,1", json!({}), &[0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]);
    check("Expand a 2,1,1", json!({}), &[0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 4, 5]);
}

#[test]
fn reductions_and_normalizations() {
    let rows = |definition: fn(&[f64]) -> f64| POINT.chunks(3).map(definition).collect::<Vec<_>>();
    let last = || json!({"axes": [-1]});
    check("ReduceSum a 1", json!({}), &[-1.5, 1.75, 3.25]);
    check("ReduceMean a", json!({}), &[3.5 / 6.0]);
    check("GlobalAveragePool a", json!({}), &[-4.0 / 3.0, 2.5]);
    check("ReduceMax a", last(), &[0.25, 4.0]);
    check("ReduceMin a", last(), &[-3.5, 1.5]);
    check("ReduceProd a", last(), &rows(|row| row.iter().product()));
    check("ReduceL1 a", last(), &[4.5, 7.5]);
    check("ReduceL2 a", last(), &rows(|row| row.iter().map(|x| x * x).sum::<f64>().sqrt()));
    check("ReduceLogSumExp a", last(), &rows(|row| row.iter().map(|x| x.exp()).sum::<f64>().ln()));

    let each = |definition: fn(usize) -> f64| (0..6).map(definition).collect::<Vec<_>>();
    check("Softmax a", json!({"axis": 1}), &each(|at| 1.0 / (1.0 + (POINT[(at + 3) % 6] - POINT[at]).exp())));
    check("LogSoftmax a", json!({"axis": 1}), &each(|at| -(POINT[(at + 3) % 6] - POINT[at]).exp().ln_1p()));
    check("Normalizer a", json!({"norm": "L1"}), &each(|at| POINT[at] / [4.5, 7.5][at / 3]));
    check(
        "RMSNormalization a 2",
        json!({"epsilon": 1}),
        &each(|at| 2.0 * POINT[at] / (1.0 + [12.875, 22.25_f64][at / 3] / 3.0).sqrt()),
    );
    let batch = each(|at| [(POINT[at] - 1.0) / 2.0 * 2.0 + 5.0, (POINT[at] + 1.0) / 3.0 * 6.0][at / 3]);
    check("BatchNormalization a 2,6 5,0 1,-1 3,8", json!({"epsilon": 1}), &batch);
    check("MatMul a row", json!({}), &[-4.25, 11.5]);
}

/// The point is two channels of three positions: −3.5, 0.25, −0.75 and 2, 1.5, 4.
#[test]
fn windows_are_padded_as_the_standard_says() {
    let pool = |padding: &str| json!({"kernel_shape": [2], "auto_pad": padding});
    check("MaxPool a", pool("VALID"), &[0.25, 0.25, 2.0, 4.0]);
    check("MaxPool a", pool("SAME_UPPER"), &[0.25, 0.25, -0.75, 2.0, 4.0, 4.0]);
    check("AveragePool a", pool("SAME_LOWER"), &[-3.5, -1.625, -0.25, 2.0, 1.75, 2.75]);
    check("MaxPool a", json!({"kernel_shape": [2], "strides": [2], "ceil_mode": 1}), &[0.25, -0.75, 2.0, 4.0]);
    check("GlobalMaxPool a", json!({}), &[0.25, 4.0]);
    check("CumSum a 2", json!({"exclusive": 1, "reverse": 1}), &[-0.5, -0.75, 0.0, 5.5, 4.0, 0.0]);
    check("Resize a  1,1,2", json!({}), &[-3.5, -3.5, 0.25, 0.25, -0.75, -0.75, 2.0, 2.0, 1.5, 1.5, 4.0, 4.0]);
}

#[test]
fn shape_arithmetic_divides_as_integers() {
    let whole = |value| json!({"shape": [1], "values": [value], "integer": true});
    let constants =
        json!({"w": {"shape": [5], "values": [1, 2, 3, 4, 5]}, "zero": whole(0), "one": whole(1), "two": whole(2)});
    let nodes = vec![
        node("a", "Mul x w", json!({})),
        node("width", "Shape a", json!({"start": -1})),
        node("half", "Div width two", json!({})),
        node("end", "Mul half two", json!({})),
        node("indices", "Range zero end one", json!({})),
        node("y", "Gather a indices", json!({"axis": 1})),
    ];
    assert_eq!(outputs(&lower(json!([1, 5]), constants, json!(["w"]), nodes), &[1.0; 5]), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_list_of_parameters_leaves_fourier_frequencies_fixed() {
    let constants = json!({"b": {"shape": [2, 3], "values": [1, 2, 3, 4, 5, 6]}, "w": {"shape": [6, 1], "values": [1, -2, 3, 1, 2, -1]}});
    let nodes = [("p", "MatMul x b"), ("s", "Sin p"), ("c", "Cos p"), ("f", "Concat s c"), ("y", "MatMul f w")];
    let nodes = nodes.map(|(output, call)| node(output, call, json!({"axis": 1}))).to_vec();
    let network = lower(json!([null, 2]), constants.clone(), json!(["w"]), nodes.clone());

    let (mut builder, x) = Builder::new(2).unwrap();
    let features = builder.fourier_features(x, &array![[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]).unwrap();
    let y = builder.dense("0", features, &array![[1.0, -2.0, 3.0, 1.0, 2.0, -1.0]], None).unwrap();
    assert_same(&network, &builder.finish(y).unwrap());
    assert_eq!(names(&lower(json!([null, 2]), constants, Json::Null, nodes)), ["b", "w"]);
}

#[test]
fn a_matrix_used_twice_is_one_parameter() {
    let constants = json!({"w": {"shape": [2, 2], "values": [0.5, -1, 2, 0.25]}});
    let twice = |second| {
        let nodes = [("z", "Gemm x w", 1), ("h", "Tanh z", 0), ("y", "Gemm h w", second)];
        let nodes = nodes.map(|(output, call, flag)| node(output, call, json!({"transB": flag})));
        lower(json!([null, 2]), constants.clone(), Json::Null, nodes.to_vec())
    };
    let (mut builder, x) = Builder::new(2).unwrap();
    let weight = builder.tensor("w", array![[0.5, -1.0], [2.0, 0.25]].view()).unwrap();
    let hidden = builder.linear(x, weight, None).and_then(|z| builder.apply(Function::Tanh, z)).unwrap();
    let y = builder.linear(hidden, weight, None).unwrap();
    assert_same(&twice(1), &builder.finish(y).unwrap());

    // An autoencoder's Wᵀ tanh(W x). Its first output's slope by W₀₀ is h₀ + W₀₀ (1 − h₀²) x₀.
    let (tied, h) = (twice(0), [0.5_f64.tanh(), 2_f64.tanh()]);
    assert_close(outputs(&tied, &[1.0, 0.0])[1], 0.25 * h[1] - h[0], 1e-12, "output");
    let gradient =
        Engine::new(Backend::Reference).unwrap().gradients(&tied, &array![[1.0, 0.0]], 0).unwrap().into_f64();
    assert_eq!(gradient.len(), 4);
    assert_close(gradient[[0, 0]], h[0] + 0.5 * (1.0 - h[0] * h[0]), 1e-12, "slope");
}
