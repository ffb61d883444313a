//! `Einsum`, as transpositions and matrix products.

use crate::error::{Result, ensure};
use crate::operators::call::Call;
use crate::operators::cells::{Cells, MAX_RANK};
use crate::operators::lowering::Lowering;

/// An array, with a letter for each axis.
struct Lettered {
    array: Cells,
    letters: Vec<u8>,
}

impl Lettered {
    /// The axes whose letters pass a test, in the order of the letters.
    fn axes(&self, test: impl Fn(&u8) -> bool) -> Vec<usize> {
        let mut axes = Vec::from_iter((0..self.letters.len()).filter(|&axis| test(&self.letters[axis])));
        axes.sort_by_key(|&axis| self.letters[axis]);
        axes
    }

    fn lengths(&self, axes: &[usize]) -> Vec<usize> {
        axes.iter().map(|&axis| self.array.shape[axis]).collect()
    }

    fn letters_of(&self, axes: &[usize]) -> Vec<u8> {
        axes.iter().map(|&axis| self.letters[axis]).collect()
    }
}

/// A term's letters. The axes that its `...` stands for get numbers in place of letters, down to 0 for the last.
fn letters(term: &str, hidden: usize) -> Vec<u8> {
    match term.split_once("...") {
        Some((before, after)) => before.bytes().chain((0..hidden as u8).rev()).chain(after.bytes()).collect(),
        None => term.into(),
    }
}

impl Lowering<'_> {
    pub fn einsum(&mut self, call: &Call) -> Result<Cells> {
        let equation = call.text("equation").unwrap_or_default().replace(' ', "");
        let (terms, result) = equation.split_once("->").map_or((&*equation, None), |(own, last)| (own, Some(last)));
        ensure!(terms.split(',').count() == call.all()?.len(), "'{equation}' does not have a term for each operand");
        let mut operands = Vec::new();
        for (term, array) in terms.split(',').zip(call.all()?) {
            let letters = letters(term, (array.shape.len() + 3).saturating_sub(term.len()));
            let fits = letters.len() == array.shape.len()
                && (0..letters.len()).all(|at| !letters[..at].contains(&letters[at]));
            ensure!(fits, "'{term}' does not name each axis of an array of shape {:?} once", array.shape);
            operands.push(Lettered { array, letters });
        }

        let all = Vec::from_iter(operands.iter().flat_map(|operand| operand.letters.clone()));
        let hidden = (0..MAX_RANK as u8).filter(|number| all.contains(number)).count();
        // By default the result has the letters that stand once, in the order of the alphabet.
        let stands_once = |&letter: &char| terms.matches(letter).count() == 1;
        let default = String::from_iter("...".chars().chain(('A'..='z').filter(stands_once)));
        let wanted = letters(result.unwrap_or(&default), hidden);

        let mut product = operands.remove(0);
        loop {
            let is_needed = |letter: &u8, later: &[Lettered]| {
                wanted.contains(letter) || later.iter().any(|operand| operand.letters.contains(letter))
            };
            product = self.summed(call, product, |letter| is_needed(letter, &operands))?;
            if operands.is_empty() {
                break;
            }
            let next = operands.remove(0);
            let next =
                self.summed(call, next, |letter| is_needed(letter, &operands) || product.letters.contains(letter))?;
            product = self.contracted(&product, &next, |letter| is_needed(letter, &operands))?;
        }
        let mut order = product.axes(|_| true);
        order.sort_by_key(|&axis| wanted.iter().position(|&letter| letter == product.letters[axis]));
        ensure!(product.letters_of(&order) == wanted, "the result of '{equation}' does not fit its operands");
        self.transpose(&product.array, &order)
    }

    /// Sums over the axes that do not stay.
    fn summed(&mut self, call: &Call, x: Lettered, stays: impl Fn(&u8) -> bool) -> Result<Lettered> {
        let axes = x.axes(|letter| !stays(letter));
        if axes.is_empty() {
            return Ok(x);
        }
        let array = self.reduce(call, &x.array, "Sum", &axes, false)?;
        Ok(Lettered { array, letters: x.letters.into_iter().filter(stays).collect() })
    }

    /// The product of two arrays, summed over the shared axes that do not stay.
    fn contracted(&mut self, a: &Lettered, b: &Lettered, stays: impl Fn(&u8) -> bool) -> Result<Lettered> {
        let [[a_stack, rows, a_depth], [b_stack, columns, b_depth]] = [(a, b), (b, a)].map(|(own, other)| {
            let is_shared = |letter: &u8| other.letters.contains(letter);
            let stack = own.axes(|letter| is_shared(letter) && stays(letter));
            [stack, own.axes(|letter| !is_shared(letter)), own.axes(|letter| is_shared(letter) && !stays(letter))]
        });
        let mut as_matrices = |x: &Lettered, stack: &[usize], down: &[usize], across: &[usize]| {
            let sides = [down, across].map(|axes| x.lengths(axes).iter().product());
            self.transpose(&x.array, &[stack, down, across].concat())?
                .reshaped([&x.lengths(stack), &sides[..]].concat())
        };
        let (left, right) = (as_matrices(a, &a_stack, &rows, &a_depth)?, as_matrices(b, &b_stack, &b_depth, &columns)?);
        let product = self.matmul(&left, &right)?;
        let shape = [&product.shape[..a_stack.len()], &a.lengths(&rows), &b.lengths(&columns)].concat();
        let letters = [a.letters_of(&a_stack), a.letters_of(&rows), b.letters_of(&columns)].concat();
        Ok(Lettered { array: product.reshaped(shape)?, letters })
    }
}
