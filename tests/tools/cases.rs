//! Seeded random cases. `STRIDEWISE_SEED` gives other ones, and `STRIDEWISE_SCALE` more or fewer.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::str::FromStr;

use fastrand::Rng;
use proptest::strategy::{BoxedStrategy, Strategy};
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestRunner};
use stridewise::Element;
use stridewise::proptest::Values;

fn setting<T: FromStr>(name: &str, default: T) -> T {
    let Ok(text) = std::env::var(name) else { return default };
    text.parse().unwrap_or_else(|_| panic!("{name} must be a {}", type_name::<T>()))
}

/// Random numbers that follow from the run's seed and from `salt`.
pub fn rng(salt: impl Hash) -> Rng {
    let mut hasher = DefaultHasher::new();
    (setting("STRIDEWISE_SEED", 0_u64), salt).hash(&mut hasher);
    Rng::with_seed(hasher.finish())
}

/// How many cases to run in place of `count`.
pub fn scaled(count: usize) -> usize {
    (count as f64 * setting("STRIDEWISE_SCALE", 1.0)).ceil() as usize
}

/// Any integers, or floats whose sums round differently in any other order.
pub fn noise<T: Element>(rng: &mut Rng, len: usize) -> Vec<T> {
    // Repeating is quicker than drawing, and no stride in a tensor is a multiple of this prime.
    const PERIOD: usize = 10_007;
    let mut values =
        Values::Fractions.tensor(len.min(PERIOD), rng.u64(..)).repeat(len.div_ceil(PERIOD));
    values.truncate(len);
    values
}

/// Sizes that are tiny, or near a limit of the arithmetic.
pub fn any_size() -> impl Strategy<Value = usize> + Clone {
    let (most, limit) = (isize::MAX as usize, isize::MAX as usize / 4);
    let mut sizes = vec![1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 3, 0, 1 << 20, 1 << (usize::BITS / 2)];
    sizes.extend([limit / 4, limit / 2 - 1, limit / 2, limit / 2 + 1, limit - 3, limit - 1, limit]);
    sizes.extend([limit + 1, 2 * limit, 3 * limit, most, most + 1, usize::MAX]);
    proptest::sample::select(sizes)
}

/// Hides a case's type, so that proptest's runner is compiled once.
trait Case: Any + Debug {}

impl<T: Any + Debug> Case for T {}

/// Runs `test` on a [`scaled`] `count` of cases, and shrinks one that panics. Its `Rng` stays the
/// same while a case shrinks.
#[track_caller]
pub fn for_all<V: Debug + 'static>(
    count: usize,
    cases: impl Strategy<Value = V> + 'static,
    mut test: impl FnMut(&V, &mut Rng),
) {
    let cases = cases.prop_map(|case| Rc::new(case) as Rc<dyn Case>).boxed();
    run(type_name::<V>(), count, cases, &mut |case, rng| test(case.downcast_ref().unwrap(), rng));
}

#[track_caller]
fn run(
    name: &str,
    count: usize,
    cases: BoxedStrategy<Rc<dyn Case>>,
    test: &mut dyn FnMut(&dyn Any, &mut Rng),
) {
    let (seeds, test) = (&mut rng((name, count)), RefCell::new(test));
    let mut runner = TestRunner::new(Config {
        rng_algorithm: RngAlgorithm::XorShift,
        rng_seed: RngSeed::Fixed(seeds.u64(..)),
        ..Config::default()
    });
    for _ in 0..scaled(count) {
        let (case, seed) = (cases.new_tree(&mut runner).unwrap(), seeds.u64(..));
        if runner.config().verbose > 0 {
            eprintln!("{:?}", case.current());
        }
        let result = runner.run_one(case, |case| {
            test.borrow_mut()(&*case, &mut Rng::with_seed(seed));
            Ok(())
        });
        if let Err(failure) = result {
            panic!("{failure}");
        }
    }
}
