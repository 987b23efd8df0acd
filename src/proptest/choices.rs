//! Drawing and shrinking, once for every kind of case.
//!
//! A case is built from a list of choices, where 0 is always the simplest. To shrink it, one choice
//! is lowered and the case is built again. So its tensors always fit its shapes.

use core::fmt::{self, Debug};
use core::ops::RangeInclusive;
use std::sync::Arc;
use std::vec::{IntoIter, Vec};

use fastrand::Rng;
use proptest::prelude::Rng as _;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::Padding;

/// How often to draw before taking the limits to allow no valid case.
const ATTEMPTS: usize = 10_000;
/// The elements of a tensor that shrink one by one. The others follow from one seed.
const SHRINKING_ELEMENTS: usize = 32;

pub struct Choices {
    /// For proposals, which count only while nothing is replayed.
    pub rng: Rng,
    replayed: Option<IntoIter<u64>>,
    made: Vec<u64>,
    /// How many choices came before the first tensor.
    options: Option<usize>,
}

impl Choices {
    pub fn random(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), replayed: None, made: Vec::new(), options: None }
    }

    fn replay(choices: Vec<u64>) -> Self {
        Self { replayed: Some(choices.into_iter()), ..Self::random(0) }
    }

    fn choose(&mut self, most: u64, proposal: u64) -> u64 {
        let choice = self.replayed.as_mut().map_or(proposal, |rest| rest.next().unwrap_or(0));
        self.made.push(choice.min(most));
        choice.min(most)
    }

    /// The number in `range` that is nearest to `proposal`. It shrinks to the start.
    pub fn near(&mut self, range: &RangeInclusive<usize>, proposal: usize) -> usize {
        let [most, proposal] = [*range.end(), proposal].map(|n| n.saturating_sub(*range.start()));
        range.start() + self.choose(most as u64, proposal as u64) as usize
    }

    pub fn any(&mut self, range: &RangeInclusive<usize>) -> usize {
        self.rarely(range, 1)
    }

    /// Any number in `range` once in `odds` times, and else its start.
    pub fn rarely(&mut self, range: &RangeInclusive<usize>, odds: u8) -> usize {
        let proposal = if self.rng.u8(..odds) == 0 { self.rng.usize(range.clone()) } else { 0 };
        self.near(range, proposal)
    }

    /// True once in `odds` times, if that is `allowed`.
    pub fn flag(&mut self, allowed: bool, odds: u8) -> bool {
        let proposal = self.rng.u8(..odds) == 0;
        self.choose(allowed.into(), proposal.into()) == 1
    }

    /// Any number in `range`. It shrinks to the one nearest to 0.
    pub fn signed(&mut self, range: &RangeInclusive<isize>) -> isize {
        let proposal = self.rng.isize(range.clone());
        let index = (2 * proposal.unsigned_abs() - usize::from(proposal > 0)) as u64;
        (alternating(self.choose(u64::MAX, index)) as isize).clamp(*range.start(), *range.end())
    }

    pub fn named_padding(&mut self, allowed: bool, odds: u8) -> Option<Padding<'static>> {
        let names = [Padding::Valid, Padding::Same, Padding::SameLower, Padding::Causal];
        let index = self.rarely(&(0..=if allowed { names.len() } else { 0 }), odds);
        index.checked_sub(1).map(|index| names[index])
    }

    /// `len` elements, each made from a number up to `most`.
    pub fn many<T>(
        &mut self,
        len: usize,
        most: u64,
        propose: impl Fn(&mut Rng) -> u64,
        make: impl Fn(u64) -> T,
    ) -> Vec<T> {
        self.options.get_or_insert(self.made.len());
        let mut elements = Vec::with_capacity(len);
        for _ in 0..len.min(SHRINKING_ELEMENTS) {
            let proposal = propose(&mut self.rng);
            elements.push(make(self.choose(most, proposal)));
        }
        if len > SHRINKING_ELEMENTS {
            let proposal = self.rng.u64(1..1 << 16);
            let seed = self.choose(u64::MAX, proposal);
            let rng = &mut Rng::with_seed(seed);
            elements.resize_with(len, || make(if seed == 0 { 0 } else { propose(rng) }));
        }
        elements
    }
}

/// 0, 1, −1, 2, −2 and so on.
pub fn alternating(index: u64) -> i64 {
    let size = index.div_ceil(2) as i64;
    if index.is_multiple_of(2) { -size } else { size }
}

/// Makes a value, unless the choices give an invalid one.
type Build<V> = Arc<dyn Fn(&mut Choices) -> Option<V> + Send + Sync>;

/// The strategy of all that a function builds.
#[derive(Clone)]
pub struct Built<V>(Build<V>);

impl<V> Built<V> {
    pub fn by(build: impl Fn(&mut Choices) -> Option<V> + Send + Sync + 'static) -> Self {
        Self(Arc::new(build))
    }
}

impl<V> Debug for Built<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(core::any::type_name::<Self>())
    }
}

impl<V: Clone + Debug> Strategy for Built<V> {
    type Tree = Shrinker<V>;
    type Value = V;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        let failing = (0..ATTEMPTS)
            .find_map(|_| Sample::build(&self.0, Choices::random(runner.rng().next_u64())))
            .ok_or("these limits allow hardly any valid layer")?;
        Ok(Shrinker { build: self.0.clone(), failing, trial: None, search: Search::default() })
    }
}

struct Sample<V> {
    value: V,
    choices: Vec<u64>,
    /// Where the choices of its tensors start.
    elements: usize,
}

impl<V> Sample<V> {
    fn build(build: &Build<V>, mut choices: Choices) -> Option<Self> {
        let value = build(&mut choices)?;
        Some(Self { value, elements: choices.options.unwrap_or(usize::MAX), choices: choices.made })
    }
}

/// Goes round the choices until none can be made simpler.
#[derive(Default)]
struct Search {
    index: usize,
    /// How many lower values the choice at `index` has been given.
    lowered: u32,
    moved: bool,
    round_succeeded: bool,
}

impl Search {
    /// The choices of `sample` with one changed. It is lowered to 0, to 1, and then by a half, a
    /// quarter and so on. An element then moves forward past a 0, since a tensor shrinks from its end.
    fn next<V>(&mut self, sample: &Sample<V>) -> Option<Vec<u64>> {
        let mut choices = sample.choices.clone();
        loop {
            let Some(&choice) = choices.get(self.index) else {
                if !self.round_succeeded {
                    return None;
                }
                *self = Self::default();
                continue;
            };
            let lower = match self.lowered {
                times @ (0 | 1) => times.into(),
                times => choice - choice.unbounded_shr(times - 1),
            };
            if lower < choice {
                (choices[self.index], self.lowered) = (lower, self.lowered + 1);
                return Some(choices);
            }
            let may_move =
                choice > 0 && self.index > sample.elements && choices[self.index - 1] == 0;
            if may_move && !core::mem::replace(&mut self.moved, true) {
                choices.swap(self.index - 1, self.index);
                return Some(choices);
            }
            *self = Self { index: self.index + 1, lowered: 0, moved: false, ..*self };
        }
    }

    /// Takes note that the last change still failed the test, and stays with its choice.
    fn succeed(&mut self) {
        let index = self.index - usize::from(self.moved);
        *self = Self { index, round_succeeded: true, ..Self::default() };
    }
}

pub struct Shrinker<V> {
    build: Build<V>,
    /// The simplest that is known to fail the test.
    failing: Sample<V>,
    trial: Option<Sample<V>>,
    search: Search,
}

impl<V> Shrinker<V> {
    fn next_trial(&mut self) -> Option<Sample<V>> {
        core::iter::from_fn(|| self.search.next(&self.failing))
            .find_map(|choices| Sample::build(&self.build, Choices::replay(choices)))
    }
}

impl<V: Clone + Debug> ValueTree for Shrinker<V> {
    type Value = V;

    fn current(&self) -> V {
        self.trial.as_ref().unwrap_or(&self.failing).value.clone()
    }

    fn simplify(&mut self) -> bool {
        if let Some(trial) = self.trial.take() {
            self.failing = trial;
            self.search.succeed();
        }
        self.trial = self.next_trial();
        self.trial.is_some()
    }

    fn complicate(&mut self) -> bool {
        let was_trying = self.trial.is_some();
        if was_trying {
            self.trial = self.next_trial();
        }
        was_trying
    }
}
