//! TorchScript files, whose modules come with their code. Straight-line code is read as a list of layers.
//!
//! ```text
//! def forward(self: __torch__.Net, x: Tensor) -> Tensor:
//!   fc = getattr(self, "0")
//!   return torch.tanh((fc).forward(x, ))
//! ```
//!
//! Nothing is run: a call of one of torch's functions is only written down.

use std::collections::HashMap;

use crate::error::{Error, Result, ensure, invalid};
use crate::formats::arrays::archive::Archive;
use crate::formats::import::chain::WAY_OUT;
use crate::formats::import::layers::{Argument, Layer, Layers};
use crate::formats::import::module::Module;
use crate::formats::import::weight::{Weight, is_under, joined};
use crate::formats::import::weights::Weights;
use crate::formats::{LoadOptions, Model};
use crate::setting::Setting::Part;

/// How deep calls and brackets may nest, and how many bytes of code may be gone through in all.
const MAX_DEPTH: usize = 100;
const MAX_BYTES: usize = 1 << 25;

/// What an expression stands for.
#[derive(Clone)]
enum Thing<'a> {
    Module(&'a Module),
    Method(&'a Module, &'a str),
    /// The start of a dotted name, such as `torch.relu`.
    Name(String),
    Argument(Argument<'a>),
}

/// Where the code is.
pub(super) struct Script<'a> {
    pub archive: &'a Archive,
    pub folder: &'a str,
    /// The tensors that it calls `CONSTANTS.c0` and so on, by their numbers.
    pub constants: &'a [Weight],
}

struct Reader<'a> {
    source: Script<'a>,
    weights: HashMap<&'a str, &'a Weight>,
    layers: Layers<'a>,
    depth: usize,
    bytes: usize,
}

type Variables<'a> = HashMap<&'a str, Thing<'a>>;

pub(super) fn read(source: Script, weights: &Weights, options: &LoadOptions) -> Result<Model> {
    let (_, whole) = weights.modules.first().ok_or_else(|| invalid!("this TorchScript file holds no module"))?;
    let module = whole.part("", options.part.as_deref());
    if let Some(part) = options.part.as_ref().filter(|_| module.name.is_empty()) {
        let parts: Vec<_> = whole.children.iter().map(|child| &*child.name).collect();
        return Err(invalid!("there is no part '{part}'; the parts are {}", parts.join(", ")));
    }
    let is_own = |weight: &&Weight| module.name.is_empty() || is_under(&weight.name, &module.name);
    let chosen: Vec<_> = weights.all.iter().filter(is_own).collect();
    ensure!(!chosen.is_empty(), "this TorchScript module has no tensors of its own, as after freezing; {WAY_OUT}");

    let by_name = chosen.iter().map(|&weight| (weight.name.as_str(), weight)).collect();
    let mut reader = Reader { source, weights: by_name, layers: Layers::default(), depth: 0, bytes: 0 };
    let refusal = |error: Error| invalid!("in this TorchScript file, {error}; {WAY_OUT}");
    let output = reader.method(module, "forward", vec![Argument::Input]).map_err(refusal)?;
    reader.layers.call(Layer::torch("identity", []), output);
    reader.layers.check_against(options)?;
    Ok(weights.model(&chosen, reader.layers.build().map_err(refusal)?, None))
}

impl<'a> Reader<'a> {
    /// The text of a class's method, from just after its opening bracket.
    fn code(&mut self, module: &Module, method: &str) -> Option<&'a str> {
        let (home, class) = module.class.rsplit_once('.')?;
        let file = self.source.archive.get(&format!("{}code/{}.py", self.source.folder, home.replace('.', "/")))?;
        self.bytes += file.len();
        let class = str::from_utf8(file).ok()?.split_once(&format!("class {class}("))?.1.split("\nclass ").next()?;
        class.split_once(&format!("\n  def {method}("))?.1.split("\n  def ").next()
    }

    fn method(&mut self, module: &'a Module, method: &str, inputs: Vec<Argument<'a>>) -> Result<Argument<'a>> {
        let code = self.code(module, method).and_then(|code| code.split_once(") -> "));
        let (parameters, body) = code.ok_or_else(|| invalid!("the code of {}.{method} is missing", module.class))?;
        ensure!(self.bytes <= MAX_BYTES, "the code is too long");
        let names: Vec<_> =
            parameters.lines().skip(1).filter_map(|line| Some(line.split_once(':')?.0.trim())).collect();
        ensure!(names.len() == inputs.len(), "{method} takes {} inputs, and is given {}", names.len(), inputs.len());
        let mut variables: Variables = names.into_iter().zip(inputs.into_iter().map(Thing::Argument)).collect();
        variables.insert("self", Thing::Module(module));

        for line in body.lines().skip(1).map(str::trim) {
            let unknown = || invalid!("the line `{}` is not a plain call", line.chars().take(80).collect::<String>());
            let assignment = || line.split_once(" = ").filter(|(name, _)| name.chars().all(is_in_word));
            let (target, mut text) =
                line.strip_prefix("return ").map(|text| ("", text)).or_else(assignment).ok_or_else(unknown)?;
            let thing = self.expression(&mut text, &mut variables)?;
            match thing {
                _ if !text.trim().is_empty() => return Err(unknown()),
                Thing::Argument(result) if target.is_empty() => return Ok(result),
                _ => variables.insert(target, thing),
            };
        }
        Err(invalid!("{method} returns no tensor"))
    }

    fn expression(&mut self, text: &mut &'a str, variables: &mut Variables<'a>) -> Result<Thing<'a>> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "the code is nested too deeply");
        let mut thing = self.atom(text, variables)?;
        loop {
            thing = if take(text, ".") {
                self.member(thing, word(text))?
            } else if take(text, "(") {
                let arguments = self.list(text, ")", variables)?;
                self.call(thing, arguments, variables)?
            } else {
                break;
            };
        }
        self.depth -= 1;
        Ok(thing)
    }

    fn atom(&mut self, text: &mut &'a str, variables: &mut Variables<'a>) -> Result<Thing<'a>> {
        if take(text, "(") {
            let mut items = self.list(text, ")", variables)?;
            ensure!(items.len() == 1, "a module gives several results; choose a submodule with {Part}");
            return Ok(items.remove(0));
        }
        let argument = if take(text, "[") {
            Argument::List(plain(self.list(text, "]", variables)?)?)
        } else if take(text, "\"") {
            let (inside, rest) = text.split_once('"').unwrap_or((text, ""));
            *text = rest;
            Argument::Text(inside.into())
        } else if text.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-') {
            let (number, rest) = text.split_at(text.find([',', ')', ']']).unwrap_or(text.len()));
            *text = rest;
            Argument::Number(number.parse().map_err(|_| invalid!("'{number}' is not a number"))?)
        } else {
            match word(text) {
                // Keywords change the meaning of the arguments' places, but for GELU's only one.
                "approximate" if take(text, "=") => return self.expression(text, variables),
                "None" | "True" | "False" => Argument::Nothing,
                name => return Ok(variables.get(name).cloned().unwrap_or_else(|| Thing::Name(name.into()))),
            }
        };
        Ok(Thing::Argument(argument))
    }

    /// Expressions with commas between them, up to a closing bracket.
    fn list(&mut self, text: &mut &'a str, close: &str, variables: &mut Variables<'a>) -> Result<Vec<Thing<'a>>> {
        let mut items = Vec::new();
        while !take(text, close) {
            items.push(self.expression(text, variables)?);
            let rest = || text.chars().take(40).collect::<String>();
            ensure!(text.starts_with(close) || text.starts_with(','), "the code `{}` is not a plain argument", rest());
            take(text, ",");
        }
        Ok(items)
    }

    fn member(&self, owner: Thing<'a>, name: &'a str) -> Result<Thing<'a>> {
        let module = match owner {
            Thing::Module(module) => module,
            Thing::Name(start) if start == "CONSTANTS" => {
                let constant = self.source.constants.iter().find(|own| name.strip_prefix('c') == Some(&own.name));
                return Ok(Thing::Argument(constant.map_or(Argument::Nothing, Argument::Weight)));
            }
            Thing::Name(start) => return Ok(Thing::Name(format!("{start}.{name}"))),
            _ => return Err(invalid!("a tensor's attribute {name} is not supported")),
        };
        // An attribute that is `None`, such as a missing bias, cannot be told from a method until it is used.
        Ok(self.attribute(module, name).unwrap_or(Thing::Method(module, name)))
    }

    fn attribute(&self, module: &'a Module, name: &str) -> Option<Thing<'a>> {
        let full = joined(&module.name, name);
        let child = module.children.iter().find(|child| child.name == full).map(Thing::Module);
        let weight = || self.weights.get(&*full).map(|&weight| Argument::Weight(weight));
        let setting = || module.settings.get(name).map(|setting| setting.argument());
        child.or_else(|| weight().or_else(setting).map(Thing::Argument))
    }

    fn call(
        &mut self,
        callee: Thing<'a>,
        arguments: Vec<Thing<'a>>,
        variables: &mut Variables<'a>,
    ) -> Result<Thing<'a>> {
        let name = match (callee, &arguments[..]) {
            (Thing::Method(module, method), _) => {
                return self.method(module, method, plain(arguments)?).map(Thing::Argument);
            }
            (Thing::Name(name), [Thing::Module(module), Thing::Argument(Argument::Text(key))]) if name == "getattr" => {
                return self.attribute(module, key).ok_or_else(|| invalid!("a module has no attribute {key}"));
            }
            (Thing::Name(name), _) => name,
            _ => return Err(invalid!("something that is not a function is called")),
        };
        let function = name.strip_prefix("torch.").or(name.strip_prefix("__torch__.torch.nn.functional."));
        let function = function.ok_or_else(|| invalid!("{name} is not supported"))?;
        let mut arguments = plain(arguments)?;
        ensure!(!arguments.is_empty(), "{name} is not supported");
        let input = arguments.remove(0);
        let result = self.layers.call(Layer::torch(function.trim_end_matches('_'), arguments), input.clone());
        // What is changed in place is changed under all of its names.
        if let (true, Argument::Result(changed)) = (function.ends_with('_'), input) {
            let is_changed =
                |thing: &&mut Thing| matches!(thing, Thing::Argument(Argument::Result(own)) if *own == changed);
            variables.values_mut().filter(is_changed).for_each(|thing| *thing = Thing::Argument(result.clone()));
        }
        Ok(Thing::Argument(result))
    }
}

fn plain(things: Vec<Thing>) -> Result<Vec<Argument>> {
    let argument = |thing| match thing {
        Thing::Argument(argument) => Ok(argument),
        Thing::Name(name) => Err(invalid!("{name} is not supported")),
        Thing::Method(..) => Ok(Argument::Nothing),
        Thing::Module(_) => Err(invalid!("a module is passed as an argument")),
    };
    things.into_iter().map(argument).collect()
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Moves past a sign and the spaces after it, if it comes next.
fn take(text: &mut &str, sign: &str) -> bool {
    text.strip_prefix(sign).map(|rest| *text = rest.trim_start()).is_some()
}

fn word<'a>(text: &mut &'a str) -> &'a str {
    let (word, rest) = text.split_at(text.find(|letter| !is_in_word(letter)).unwrap_or(text.len()));
    *text = rest;
    word
}
