//! The elementwise functions, in ONNX's operators.

use super::writer::{Array, Attribute, Element, Writer};
use crate::network::Function;

impl Writer {
    pub fn apply(&mut self, function: Function, z: &Array) -> Array {
        let mut plain = |operator, attributes: &[_]| self.node(operator, &[z], attributes, z.shape.clone());
        match function {
            Function::Sigmoid => plain("Sigmoid", &[]),
            Function::Tanh => plain("Tanh", &[]),
            Function::Relu => plain("Relu", &[]),
            Function::LeakyRelu(slope) => plain("LeakyRelu", &[("alpha", Attribute::Real(slope))]),
            Function::Elu(alpha) => plain("Elu", &[("alpha", Attribute::Real(alpha))]),
            Function::Gelu => plain("Gelu", &[]),
            Function::GeluTanh => plain("Gelu", &[("approximate", Attribute::Text("tanh"))]),
            Function::Softplus => plain("Softplus", &[]),
            Function::Sin => plain("Sin", &[]),
            Function::Exp => plain("Exp", &[]),
            Function::Log => plain("Log", &[]),
            Function::Sqrt => plain("Sqrt", &[]),
            Function::Erf => plain("Erf", &[]),
            Function::Silu => {
                let gate = plain("Sigmoid", &[]);
                self.elementwise("Mul", &[z, &gate])
            }
            Function::ScaledSin(omega) => {
                let phase = self.elementwise("Mul", &[z, &z.scalar(omega)]);
                self.elementwise("Sin", &[&phase])
            }
            Function::RaisedSin => {
                let (sine, half) = (plain("Sin", &[]), z.scalar(0.5));
                let halved = self.elementwise("Mul", &[&sine, &half]);
                self.elementwise("Add", &[&halved, &half])
            }
            // Ours is 0 where ONNX's is infinite, so that a vector of zeros can be normalized.
            Function::Reciprocal => {
                let (size, reciprocal) = (plain("Abs", &[]), plain("Reciprocal", &[]));
                let is_tiny = self.elementwise("Less", &[&size, &z.scalar(f32::MIN_POSITIVE.into())]);
                self.elementwise("Where", &[&is_tiny, &z.scalar(0.0), &reciprocal])
            }
            Function::Step => self.test("Greater", z, &z.scalar(0.0)),
            Function::Trunc => {
                let whole = self.converted(z, Element::Int64);
                self.converted(&whole, z.element)
            }
        }
    }
}
