//! Python's pickles, as inert data. A call is recorded, and never made.
//!
//! Objects lie in one list and refer to each other by position, so sharing and cycles cost nothing.

use std::collections::HashMap;

use super::item::{Item, Object};
use crate::error::{Result, ensure, invalid};

/// Each instruction makes at most one object, so this bounds the memory.
const MAX_INSTRUCTIONS: usize = 1 << 22;

pub(super) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    root: usize,
}

struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
}

impl<'a> Pickle<'a> {
    /// Reads one pickle, of protocol 2 to 5, from the front of `bytes`.
    pub fn read(bytes: &mut &'a [u8]) -> Result<Self> {
        let mut machine =
            Machine { rest: bytes, objects: Vec::new(), stack: Vec::new(), marks: Vec::new(), memo: HashMap::new() };
        for _ in 0..MAX_INSTRUCTIONS {
            let at = bytes.len() - machine.rest.len();
            let damaged = || invalid!("the pickle is cut short or damaged at its byte {at}");
            let instruction = machine.take(1).ok_or_else(damaged)?[0];
            ensure!(at > 0 || instruction == 0x80, "this is not a pickle of protocol 2 or later");
            if instruction == b'.' {
                *bytes = machine.rest;
                return Ok(Self { root: machine.stack.pop().ok_or_else(damaged)?, objects: machine.objects });
            }
            machine.step(instruction).ok_or_else(damaged)?;
        }
        Err(invalid!("the pickle holds millions of objects; save the state dict by itself"))
    }

    pub fn root(&self) -> Item<'_> {
        Item { objects: &self.objects, id: self.root }
    }

    pub fn all(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.objects.len()).map(|id| Item { objects: &self.objects, id })
    }
}

impl<'a> Machine<'a> {
    /// The comments give the instructions' names in Python's `pickletools`.
    fn step(&mut self, instruction: u8) -> Option<()> {
        let object = match instruction {
            0x80 => return self.take(1).map(drop),                                    // PROTO
            0x95 => return self.take(8).map(drop),                                    // FRAME
            b'N' => Object::Nothing,                                                  // NONE
            0x88 => Object::Number(1.0),                                              // NEWTRUE
            0x89 => Object::Number(0.0),                                              // NEWFALSE
            b'K' => Object::Number(self.unsigned(1)? as f64),                         // BININT1
            b'M' => Object::Number(self.unsigned(2)? as f64),                         // BININT2
            b'J' => Object::Number(signed(self.take(4)?)),                            // BININT
            0x8a => Object::Number(signed(self.counted(1)?)),                         // LONG1
            0x8b => Object::Number(signed(self.counted(4)?)),                         // LONG4
            b'G' => Object::Number(f64::from_bits(self.unsigned(8)?.swap_bytes())),   // BINFLOAT
            b'I' => Object::Number(str::from_utf8(self.line()?).ok()?.parse().ok()?), // INT
            b'U' | b'C' | 0x8c => Object::Text(self.counted(1)?), // SHORT_BINSTRING, _BINBYTES, _BINUNICODE
            b'T' | b'B' | b'X' => Object::Text(self.counted(4)?), // BINSTRING, BINBYTES, BINUNICODE
            0x8d | 0x8e | 0x96 => Object::Text(self.counted(8)?), // BINUNICODE8, BINBYTES8, BYTEARRAY8
            b')' | b']' | 0x8f => Object::List(Vec::new()),       // EMPTY_TUPLE, EMPTY_LIST, EMPTY_SET
            b't' | b'l' | 0x91 => Object::List(self.marked()?),   // TUPLE, LIST, FROZENSET
            0x85..=0x87 => Object::List(self.last(usize::from(instruction - 0x84))?), // TUPLE1 to TUPLE3
            b'}' => Object::Dict(Vec::new()),                     // EMPTY_DICT
            b'd' => Object::Dict(self.marked()?),                 // DICT
            b'Q' => Object::Persistent(self.stack.pop()?),        // BINPERSID
            b'c' => Object::Global { module: self.line()?, name: self.line()? }, // GLOBAL
            // STACK_GLOBAL
            0x93 => match self.last(2).map(|pair| (&self.objects[pair[0]], &self.objects[pair[1]]))? {
                (Object::Text(module), Object::Text(name)) => Object::Global { module, name },
                _ => return None,
            },
            // REDUCE, NEWOBJ, NEWOBJ_EX
            b'R' | 0x81 | 0x92 => {
                let parts = self.last(if instruction == 0x92 { 3 } else { 2 })?;
                Object::Call { callee: parts[0], arguments: parts[1], state: None, items: Vec::new() }
            }
            _ => return self.rearrange(instruction),
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Some(())
    }

    /// The instructions that make no object.
    fn rearrange(&mut self, instruction: u8) -> Option<()> {
        match instruction {
            b'(' => self.marks.push(self.stack.len()),                             // MARK
            b'0' => drop(self.stack.pop()?),                                       // POP
            b'1' => drop(self.marked()?),                                          // POP_MARK
            b'2' => self.stack.push(*self.stack.last()?),                          // DUP
            b'q' => self.unsigned(1).and_then(|key| self.remember(key))?,          // BINPUT
            b'r' => self.unsigned(4).and_then(|key| self.remember(key))?,          // LONG_BINPUT
            0x94 => self.remember(self.memo.len() as u64)?,                        // MEMOIZE
            b'h' => self.unsigned(1).and_then(|key| self.recall(key))?,            // BINGET
            b'j' => self.unsigned(4).and_then(|key| self.recall(key))?,            // LONG_BINGET
            b'a' => self.last(1).and_then(|new| self.extend(new))?,                // APPEND
            b's' => self.last(2).and_then(|new| self.extend(new))?,                // SETITEM
            b'e' | b'u' | 0x90 => self.marked().and_then(|new| self.extend(new))?, // APPENDS, SETITEMS, ADDITEMS
            // BUILD
            b'b' => {
                let new = self.stack.pop()?;
                let Object::Call { state, .. } = &mut self.objects[*self.stack.last()?] else { return None };
                *state = Some(new);
            }
            _ => return None,
        }
        Some(())
    }

    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.rest.split_off(..count)
    }

    fn unsigned(&mut self, size: usize) -> Option<u64> {
        Some(self.take(size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes that follow their count, which takes `size` bytes itself.
    fn counted(&mut self, size: usize) -> Option<&'a [u8]> {
        self.unsigned(size).and_then(|count| self.take(count.try_into().ok()?))
    }

    fn line(&mut self) -> Option<&'a [u8]> {
        let end = self.rest.iter().position(|&byte| byte == b'\n')?;
        self.take(end + 1).map(|line| &line[..end])
    }

    fn last(&mut self, count: usize) -> Option<Vec<usize>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn marked(&mut self) -> Option<Vec<usize>> {
        self.marks.pop().and_then(|mark| self.last(self.stack.len().checked_sub(mark)?))
    }

    fn remember(&mut self, key: u64) -> Option<()> {
        self.memo.insert(key, *self.stack.last()?);
        Some(())
    }

    fn recall(&mut self, key: u64) -> Option<()> {
        self.memo.get(&key).map(|&object| self.stack.push(object))
    }

    fn extend(&mut self, new: Vec<usize>) -> Option<()> {
        let (Object::List(items) | Object::Dict(items) | Object::Call { items, .. }) =
            &mut self.objects[*self.stack.last()?]
        else {
            return None;
        };
        items.extend(new);
        Some(())
    }
}

/// A little-endian integer in two's complement, of any length.
fn signed(bytes: &[u8]) -> f64 {
    let Some((&highest, lower)) = bytes.split_last() else { return 0.0 };
    lower.iter().rev().fold(f64::from(highest as i8), |number, &byte| number * 256.0 + f64::from(byte))
}
