//! Writes what `torch.save` does.

use gradgram::Network;

use crate::zip;

/// A Python object.
#[derive(Clone)]
pub enum Py {
    Int(i32),
    Float(f64),
    Text(String),
    List(Vec<Py>),
    Dict(Vec<(Py, Py)>),
    /// A call of `module\nname`, and the state that its result is given.
    Call(&'static str, Vec<Py>, Option<Box<Py>>),
    Tensor(Tensor),
}

#[derive(Clone)]
pub struct Tensor {
    pub class: &'static str,
    /// Tensors with equal storages share one.
    pub storage: Vec<f64>,
    pub offset: i32,
    pub shape: Vec<i32>,
    pub strides: Vec<i32>,
}

pub fn dict(entries: impl IntoIterator<Item = (impl Into<String>, Py)>) -> Py {
    Py::Dict(entries.into_iter().map(|(key, value)| (Py::Text(key.into()), value)).collect())
}

pub fn tensor(shape: &[usize], values: &[f64]) -> Tensor {
    let shape: Vec<_> = shape.iter().map(|&length| length as i32).collect();
    let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
    Tensor { class: "Float", storage: values.to_vec(), offset: 0, shape, strides }
}

/// A perceptron's state dict, with these names for its layers.
pub fn layers(network: &Network, names: &[&str]) -> Vec<(String, Py)> {
    let entries = network.tensors().iter().enumerate().map(|(index, own)| {
        let name = format!("{}.{}", names[index / 2], ["weight", "bias"][index % 2]);
        (name, Py::Tensor(tensor(&own.shape, &network.parameters()[own.range.clone()])))
    });
    entries.collect()
}

/// The name of an entry in an optimizer's state, and its value for each parameter.
type Moment = (&'static str, fn(usize) -> f64);

/// An optimizer's state dict for `count` tensors, of which the network's come first.
pub fn optimizer(network: &Network, count: i32, settings: Vec<(&str, Py)>, state: &[Moment]) -> Py {
    let states = network.tensors().iter().zip(0..).map(|(own, index)| {
        let entries = state.iter().map(|(name, value)| {
            (*name, Py::Tensor(tensor(&own.shape, &own.range.clone().map(value).collect::<Vec<_>>())))
        });
        (Py::Int(index), dict(entries.chain([("step", Py::Tensor(tensor(&[], &[2.0])))])))
    });
    let group = dict(settings.into_iter().chain([("params", Py::List((0..count).map(Py::Int).collect()))]));
    dict([("state", Py::Dict(states.collect())), ("param_groups", Py::List(vec![group]))])
}

/// Adam, whose correction after its two steps is 1 − 0.5², and whose corrected mean square for
/// parameter i is i².
pub fn adam(network: &Network, count: i32, rate: f64) -> Py {
    let betas = Py::List(vec![Py::Float(0.9), Py::Float(0.5)]);
    let settings = vec![("lr", Py::Float(rate)), ("betas", betas), ("eps", Py::Float(0.25))];
    optimizer(network, count, settings, &[("exp_avg", |_| 9.0), ("exp_avg_sq", |i| 0.75 * (i * i) as f64)])
}

/// Each storage's number of elements, and its bytes.
type Storages = Vec<(usize, Vec<u8>)>;

impl Py {
    fn encode(&self, storages: &mut Storages) -> Vec<u8> {
        let mut all = |items: &[Py]| items.iter().flat_map(|item| item.encode(storages)).collect::<Vec<_>>();
        match self {
            Self::Int(number) => [&b"J"[..], &number.to_le_bytes()].concat(),
            Self::Float(number) => [&b"G"[..], &number.to_be_bytes()].concat(),
            Self::Text(text) => [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat(),
            Self::List(items) => [&b"]q\0("[..], &all(items), b"e"].concat(),
            Self::Dict(entries) => {
                let flat: Vec<_> = entries.iter().flat_map(|(key, value)| [key.clone(), value.clone()]).collect();
                [&b"ccollections\nOrderedDict\nq\x010h\x01)R("[..], &all(&flat), b"u"].concat()
            }
            Self::Call(name, arguments, state) => {
                let state = state
                    .as_deref()
                    .map_or(Vec::new(), |state| [all(std::slice::from_ref(state)), vec![b'b']].concat());
                [b"c", name.as_bytes(), b"\n(", &all(arguments), b"tR", &state].concat()
            }
            Self::Tensor(tensor) => tensor.encode(storages),
        }
    }

    fn pickle(&self, storages: &mut Storages) -> Vec<u8> {
        [&b"\x80\x02"[..], &self.encode(storages), b"."].concat()
    }

    /// The files in the container of PyTorch 1.6 and later.
    pub fn members(&self) -> Vec<(String, Vec<u8>)> {
        let mut storages = Storages::new();
        let pickle = ("archive/data.pkl".to_owned(), self.pickle(&mut storages));
        let data = storages.into_iter().enumerate().map(|(key, (_, bytes))| (format!("archive/data/{key}"), bytes));
        data.chain([pickle]).collect()
    }

    pub fn zipped(&self) -> Vec<u8> {
        zip(&self.members())
    }

    /// The older container.
    pub fn streamed(&self) -> Vec<u8> {
        let mut storages = Storages::new();
        let object = self.pickle(&mut storages);
        let keys = Self::List((0..storages.len()).map(|key| Self::Text(key.to_string())).collect());
        let magic = [&b"\x80\x02\x8a\x0a"[..], &0x1950_a86a_20f9_469c_fc6c_u128.to_le_bytes()[..10], b"."].concat();
        let start = [magic, b"\x80\x02M\xe9\x03.\x80\x02}.".to_vec(), object, keys.pickle(&mut Vec::new())];
        let data = storages.into_iter().flat_map(|(count, bytes)| [(count as u64).to_le_bytes().to_vec(), bytes]);
        start.into_iter().chain(data).flatten().collect()
    }
}

impl Tensor {
    fn encode(&self, storages: &mut Storages) -> Vec<u8> {
        let bytes = self.storage.iter().flat_map(|&value| match self.class {
            "Half" => half::f16::from_f64(value).to_le_bytes().to_vec(),
            "BFloat16" => half::bf16::from_f64(value).to_le_bytes().to_vec(),
            "Double" => value.to_le_bytes().to_vec(),
            _ => (value as f32).to_le_bytes().to_vec(),
        });
        let storage = (self.storage.len(), bytes.collect());
        let key = storages.iter().position(|known| *known == storage).unwrap_or(storages.len());
        storages.extend((key == storages.len()).then_some(storage));
        let mut plain = |item: Py| item.encode(storages);
        let list = |numbers: &[i32]| Py::List(numbers.iter().copied().map(Py::Int).collect());
        [
            b"ctorch._utils\n_rebuild_tensor_v2\n((".to_vec(),
            plain(Py::Text("storage".into())),
            format!("ctorch\n{}Storage\n", self.class).into_bytes(),
            plain(Py::Text(key.to_string())),
            plain(Py::Text("cpu".into())),
            plain(Py::Int(self.storage.len() as i32)),
            b"tQ".to_vec(),
            plain(Py::Int(self.offset)),
            plain(list(&self.shape)),
            plain(list(&self.strides)),
            b"\x89}tR".to_vec(),
        ]
        .concat()
    }
}
