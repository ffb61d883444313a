//! Questions about the objects in a pickle.

#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub objects: &'a [Object<'a>],
    pub id: usize,
}

impl<'a> Item<'a> {
    fn object(self) -> &'a Object<'a> {
        &self.objects[self.id]
    }

    fn other(self, id: usize) -> Self {
        Self { id, ..self }
    }

    /// A Python number, or a NumPy one of eight bytes, as schedules and counters often are.
    pub fn number(self) -> Option<f64> {
        if let Object::Number(number) = self.object() {
            return Some(*number);
        }
        let ("scalar", arguments) = self.call()? else { return None };
        let bytes: Vec<u8> = match arguments.at(1)?.object() {
            Object::Text(bytes) => bytes.to_vec(),
            // Protocol 2 spells bytes as Latin-1 text to be encoded.
            _ => arguments.at(1)?.call()?.1.at(0)?.text()?.chars().take(9).map(|byte| byte as u8).collect(),
        };
        match arguments.at(0)?.call()?.1.at(0)?.text()? {
            "f8" => Some(f64::from_le_bytes(bytes.try_into().ok()?)),
            "i8" => Some(i64::from_le_bytes(bytes.try_into().ok()?) as f64),
            _ => None,
        }
    }

    pub fn count(self) -> Option<usize> {
        self.number().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as usize)
    }

    pub fn text(self) -> Option<&'a str> {
        let (Object::Text(text) | Object::Global { name: text, .. }) = self.object() else { return None };
        str::from_utf8(text).ok()
    }

    /// The name of what is called, and the arguments.
    pub fn call(self) -> Option<(&'a str, Self)> {
        let Object::Call { arguments, .. } = *self.object() else { return None };
        Some((self.class()?.1, self.other(arguments)))
    }

    /// The module and the name of what is called.
    pub fn class(self) -> Option<(&'a str, &'a str)> {
        let Object::Call { callee, .. } = *self.object() else { return None };
        // PyTorch's older container refers to a module's class as to a storage.
        let callee = self.other(callee).persistent().map_or(Some(self.other(callee)), |class| class.at(1))?;
        let Object::Global { module, name } = callee.object() else { return None };
        str::from_utf8(module).ok().zip(str::from_utf8(name).ok())
    }

    pub fn persistent(self) -> Option<Self> {
        let Object::Persistent(id) = *self.object() else { return None };
        Some(self.other(id))
    }

    /// An instance's attributes. Those of a dictionary are not its contents, and do not count.
    pub fn attributes(self) -> Option<Self> {
        let Object::Call { state, .. } = self.object() else { return None };
        state.filter(|_| self.entries().next().is_none()).map(|state| self.other(state))
    }

    pub fn holds_others(self) -> bool {
        matches!(self.object(), Object::List(_) | Object::Dict(_) | Object::Call { .. })
    }

    /// A list's or a tuple's elements. Anything else has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let ids = if let Object::List(ids) = self.object() { &ids[..] } else { &[] };
        ids.iter().map(move |&id| self.other(id))
    }

    pub fn at(self, index: usize) -> Option<Self> {
        self.elements().nth(index)
    }

    /// A dictionary's keys and values, in order. Anything else has none.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let set = if let Object::Dict(ids) | Object::Call { items: ids, .. } = self.object() { &ids[..] } else { &[] };
        // Python 2 passed an `OrderedDict` its contents as a list of pairs.
        let passed = self.call().filter(|(name, _)| *name == "OrderedDict").and_then(|(_, arguments)| arguments.at(0));
        let passed = passed.into_iter().flat_map(Self::elements).filter_map(|pair| pair.at(0).zip(pair.at(1)));
        passed.chain(set.as_chunks().0.iter().map(move |&[key, value]| (self.other(key), self.other(value))))
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|(own, _)| own.text() == Some(key)).map(|(_, value)| value)
    }
}

#[derive(Debug)]
pub(super) enum Object<'a> {
    /// `None`, and what is of no use here.
    Nothing,
    /// A boolean, an integer or a float.
    Number(f64),
    /// A string, or bytes.
    Text(&'a [u8]),
    /// A class or a function.
    Global { module: &'a [u8], name: &'a [u8] },
    /// A tuple, a list or a set.
    List(Vec<usize>),
    /// Keys and values in turn.
    Dict(Vec<usize>),
    /// What a call would give. `items` are those set on it afterwards, as on an `OrderedDict`.
    Call { callee: usize, arguments: usize, state: Option<usize>, items: Vec<usize> },
    /// A reference to something outside the pickle.
    Persistent(usize),
}
