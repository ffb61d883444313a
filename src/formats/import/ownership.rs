//! Which of a checkpoint's tensors each optimizer trains.
//!
//! An optimizer's state seldom has names. It has shapes, and within a group the order of the state dict.
//! Every way to place it is sought. The words in the checkpoint's keys then choose among them, and
//! what they leave open stays open.

use std::collections::{BTreeSet, HashSet};

use super::optimizer::{Optimizer, Slot};
use super::weight::Weight;

/// Words in a key that say nothing of which network is meant.
const PLAIN_WORDS: &str = "adam adamw ckpt dict dicts model models module net network opt optim optimiser optimisers \
    optimizer optimizers optims params pth rmsprop sd sgd state states weights";

/// Words that mark a copy of a network, which has its shapes but is not trained.
const COPY_WORDS: &str = "average averaged avg best ema old polyak shadow swa targ target teacher tgt";

/// The tensors of batch normalization and of weight averaging that are not parameters.
const STATISTICS: [&str; 4] = ["running_mean", "running_var", "num_batches_tracked", "n_averaged"];

/// The most steps in the search for one optimizer's placements, and the most optimizers that are placed.
const SEARCH_LIMIT: usize = 200_000;
const MAX_OPTIMIZERS: usize = 32;

/// For each of an optimizer's slots, a tensor's place in the file.
type Placement = Vec<usize>;

/// What an optimizer trains.
#[derive(Clone, Debug, Default)]
pub(super) struct Claim {
    /// The tensors and slots that every placement pairs.
    sure: Vec<(usize, usize)>,
    /// The other tensors that some placement has.
    possible: BTreeSet<usize>,
}

impl Claim {
    pub fn slot_of(&self, tensor: usize) -> Option<usize> {
        self.sure.iter().find(|pair| pair.0 == tensor).map(|pair| pair.1)
    }

    pub fn may_own(&self, tensor: usize) -> bool {
        self.possible.contains(&tensor)
    }

    fn is_empty(&self) -> bool {
        self.sure.is_empty() && self.possible.is_empty()
    }
}

pub(super) struct Tensors<'a> {
    all: &'a [Weight],
    /// The places of those that can be trained.
    trainable: Vec<usize>,
    /// For each, the telling words in the keys that lead to it.
    words: Vec<Vec<String>>,
    /// For each, whether it belongs to a copy.
    is_copy: Vec<bool>,
}

impl<'a> Tensors<'a> {
    pub fn new(all: &'a [Weight]) -> Self {
        let can_train =
            |weight: &Weight| weight.tied_to.is_none() && !STATISTICS.iter().any(|end| weight.name.ends_with(end));
        let words_of = |weight: &Weight| {
            // The numbers of layers must not pass for those of networks.
            let modules = weight.name.rsplit_once('.').map_or("", |(modules, _)| modules);
            let mut own = words(&weight.path);
            own.extend(words(modules).into_iter().filter(|word| word.parse::<u64>().is_err()));
            own
        };
        let words: Vec<_> = all.iter().map(words_of).collect();
        let averaged: HashSet<_> =
            all.iter().filter(|weight| weight.name == "n_averaged").map(|own| &own.path).collect();
        let is_copy = |(weight, words): (&Weight, &Vec<String>)| {
            averaged.contains(&weight.path) || words.iter().any(|word| is_among(word, COPY_WORDS))
        };
        Self {
            all,
            trainable: (0..all.len()).filter(|&place| can_train(&all[place])).collect(),
            is_copy: all.iter().zip(&words).map(is_copy).collect(),
            words,
        }
    }

    /// The place of a tensor, by its first name.
    pub fn find(&self, path: &str, name: &str) -> Option<usize> {
        let named = |name: &str| self.all.iter().position(|weight| weight.path == path && weight.name == name);
        named(name).and_then(|place| self.all[place].tied_to.as_deref().map_or(Some(place), named))
    }

    /// What an optimizer trains, if the user says that it is that of the tensors `own`, at `path`.
    pub fn claim_for(&self, optimizer: &Optimizer, path: &str, own: &[Option<usize>]) -> Claim {
        let network = self.those(|place| own.contains(&Some(place)));
        let beside = self.those(|place| self.all[place].path == path);
        self.first_claim(optimizer, [network, beside, self.trainable.clone()])
    }

    /// What each optimizer trains, as far as the file shows.
    pub fn claims(&self, optimizers: &[Optimizer]) -> Vec<Claim> {
        if optimizers.len() > MAX_OPTIMIZERS {
            return vec![
                Claim { sure: Vec::new(), possible: self.trainable.iter().copied().collect() };
                optimizers.len()
            ];
        }
        // Those whose keys name a network go first. The others choose among what is left.
        let named = optimizers.iter().map(|optimizer| {
            let wanted = words(&optimizer.name);
            let is_named = |place: usize| {
                let matches = |word: &String| self.words[place].iter().any(|own| is_short_for(word, own));
                !wanted.is_empty() && wanted.iter().all(matches)
            };
            self.first_claim(optimizer, self.originals_first(is_named))
        });
        let mut claims: Vec<_> = named.collect();
        let taken: HashSet<_> = claims.iter().flat_map(|claim| &claim.sure).map(|pair| pair.0).collect();
        for (claim, optimizer) in claims.iter_mut().zip(optimizers).filter(|(claim, _)| claim.is_empty()) {
            *claim = self.first_claim(optimizer, self.originals_first(|place| !taken.contains(&place)));
            // An optimizer may list a copy's tensors, but trains them only if they are all that was saved.
            if self.trainable.iter().any(|&place| !self.is_copy[place] && self.all[place].values.ndim() > 1) {
                claim.sure.retain(|pair| !self.is_copy[pair.0]);
                claim.possible.retain(|&place| !self.is_copy[place]);
            }
            if self.is_named_otherwise(optimizer, claim) {
                claim.possible.extend(claim.sure.drain(..).map(|pair| pair.0));
            }
        }
        claims
    }

    /// Whether the file's only network and an optimizer have different names, as `actor` and `critic_optimizer` do.
    fn is_named_otherwise(&self, optimizer: &Optimizer, claim: &Claim) -> bool {
        let Some(path) = claim.sure.first().map(|pair| &self.all[pair.0].path) else { return false };
        let is_alone = self.all.iter().all(|weight| weight.path == *path || weight.values.ndim() < 2);
        let is_named = |key: &str| words(key).iter().any(|word| word.parse::<u64>().is_err());
        is_alone && is_named(path) && is_named(&optimizer.name)
    }

    fn those(&self, test: impl Fn(usize) -> bool) -> Vec<usize> {
        self.trainable.iter().copied().filter(|&place| test(place)).collect()
    }

    fn originals_first(&self, test: impl Fn(usize) -> bool) -> [Vec<usize>; 2] {
        [self.those(|place| test(place) && !self.is_copy[place]), self.those(test)]
    }

    /// The claim on the first of these sets of tensors that the optimizer fits. In each, placements by
    /// names go before those within one state dict, and those before any across several.
    fn first_claim(&self, optimizer: &Optimizer, scopes: impl IntoIterator<Item = Vec<usize>>) -> Claim {
        let claim_on = |scope: Vec<usize>| {
            let by_names = || Some(self.by_names(&optimizer.slots, &scope));
            let by_shapes = |across| Search::new(self.all, &optimizer.slots, &scope, across).run();
            let ways: [&dyn Fn() -> Option<Vec<Placement>>; 3] = [&by_names, &|| by_shapes(false), &|| by_shapes(true)];
            match ways
                .into_iter()
                .map(|way| way())
                .find(|found| found.as_ref().is_none_or(|found| !found.is_empty()))?
            {
                Some(placements) => Some(agreed(&optimizer.slots, &placements)),
                None => Some(Claim { sure: Vec::new(), possible: scope.iter().copied().collect() }),
            }
        };
        scopes.into_iter().find_map(claim_on).unwrap_or_default()
    }

    /// The placements in which all of an optimizer's names lie under one module.
    fn by_names(&self, slots: &[Slot], scope: &[usize]) -> Vec<Placement> {
        let Some(first) = slots.first().and_then(|slot| slot.name.as_deref()) else { return Vec::new() };
        let placement = |&start: &usize| {
            let (path, name) = (&self.all[start].path, &self.all[start].name);
            let module = name.strip_suffix(first).filter(|module| module.is_empty() || module.ends_with('.'))?;
            let place = |slot: &Slot| {
                let is_named =
                    |weight: &Weight| weight.path == *path && weight.name.strip_prefix(module) == slot.name.as_deref();
                scope.iter().copied().find(|&place| is_named(&self.all[place]) && fits(slot, &self.all[place]))
            };
            slots.iter().map(place).collect::<Option<Placement>>()
        };
        scope.iter().filter_map(placement).collect()
    }
}

fn fits(slot: &Slot, weight: &Weight) -> bool {
    slot.shape.as_ref().is_none_or(|shape| shape == weight.values.shape())
}

/// Where slots that have no state lie matters only if all are such.
fn agreed(slots: &[Slot], placements: &[Placement]) -> Claim {
    let (mut claim, has_state) = (Claim::default(), slots.iter().any(|slot| slot.has_stepped));
    for slot in (0..slots.len()).filter(|&slot| slots[slot].has_stepped || !has_state) {
        let places: BTreeSet<_> = placements.iter().map(|placement| placement[slot]).collect();
        match places.len() {
            1 => claim.sure.push((placements[0][slot], slot)),
            _ => claim.possible.extend(places),
        }
    }
    claim
}

/// A search, depth first, for the placements that fit the slots' shapes and keep each group in order.
struct Search<'a> {
    all: &'a [Weight],
    slots: &'a [Slot],
    scope: &'a [usize],
    /// Whether the slots may be of several state dicts, one after another.
    across: bool,
    /// For each slot so far, an index into `scope`.
    chosen: Vec<usize>,
    is_taken: Vec<bool>,
}

impl<'a> Search<'a> {
    fn new(all: &'a [Weight], slots: &'a [Slot], scope: &'a [usize], across: bool) -> Self {
        Self { all, slots, scope, across, chosen: Vec::new(), is_taken: vec![false; scope.len()] }
    }

    /// `None` if there are too many to go through.
    fn run(mut self) -> Option<Vec<Placement>> {
        let (mut found, mut next, mut steps) = (Vec::new(), 0, 0);
        while steps < SEARCH_LIMIT {
            steps += 1;
            if self.chosen.len() == self.slots.len() {
                found.push(self.chosen.iter().map(|&index| self.scope[index]).collect());
                (next, steps) = (self.scope.len(), steps + self.slots.len());
            }
            if next == self.scope.len() {
                let Some(last) = self.chosen.pop() else { return Some(found) };
                (self.is_taken[last], next) = (false, last + 1);
            } else if self.allows(next) {
                self.chosen.push(next);
                self.is_taken[next] = true;
                next = if self.across || self.starts_group() { 0 } else { next + 1 };
            } else {
                next += 1;
            }
        }
        None
    }

    /// Whether the next slot is the first of its group.
    fn starts_group(&self) -> bool {
        let slot = self.chosen.len();
        slot == 0 || self.slots.get(slot).is_none_or(|own| own.group != self.slots[slot - 1].group)
    }

    /// Whether the next slot may be this tensor's.
    fn allows(&self, index: usize) -> bool {
        let (slot, path) = (&self.slots[self.chosen.len()], |index: usize| &self.all[self.scope[index]].path);
        if self.is_taken[index] || !fits(slot, &self.all[self.scope[index]]) {
            return false;
        }
        if !self.across {
            let rest = self.slots[self.chosen.len()..].partition_point(|later| later.group == slot.group);
            return index + rest <= self.scope.len()
                && self.chosen.first().is_none_or(|&first| path(first) == path(index));
        }
        // A group goes through each of its state dicts from the start, and finishes one before the next.
        let is_first = index == 0 || path(index - 1) != path(index);
        match self.chosen.last().filter(|_| !self.starts_group()) {
            Some(&last) if last + 1 < self.scope.len() && path(last + 1) == path(last) => index == last + 1,
            _ => is_first,
        }
    }
}

/// The telling words of a key, which is cut at signs, at capitals and around numbers.
fn words(key: &str) -> Vec<String> {
    let letters: Vec<_> = key.chars().collect();
    let continues = |a: &char, b: &char| {
        (a.is_numeric() && b.is_numeric())
            || (a.is_alphabetic() && b.is_lowercase())
            || (a.is_uppercase() && b.is_uppercase())
    };
    let words = letters.chunk_by(continues).map(|word| String::from_iter(word).to_lowercase());
    words.filter(|word| word.chars().all(char::is_alphanumeric) && !is_among(word, PLAIN_WORDS)).collect()
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Whether two words can mean the same, as `d`, `disc` and `discriminator` do.
fn is_short_for(a: &str, b: &str) -> bool {
    a == b || (a.parse::<u64>().is_err() && (a.starts_with(b) || b.starts_with(a)))
}
