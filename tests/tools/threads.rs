//! Holds `Threads` to the bits of `Cpu`.

use std::fmt::Debug;
use std::sync::LazyLock;

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use stridewise::{Cpu, Element, Isa, Threads};

use super::{assert_same_bits, noise, rng};

pub static POOLS: LazyLock<[ThreadPool; 4]> = LazyLock::new(|| {
    [1, 2, 3, 7].map(|threads| ThreadPoolBuilder::new().num_threads(threads).build().unwrap())
});

/// Counts the calls that it has compared, and those that every pool of several threads has split.
#[derive(Default)]
pub struct Tally {
    pub split: usize,
    pub whole: Vec<String>,
}

impl Tally {
    /// Checks that `on_threads` writes what `on_cpu` does, and returns that.
    #[track_caller]
    pub fn compare<T: Element>(
        &mut self,
        (what, len): (&dyn Debug, usize),
        on_cpu: &mut dyn FnMut(&mut Cpu, &mut [T]),
        on_threads: &mut dyn FnMut(&mut Threads, &mut [T]),
    ) -> Vec<T> {
        let stale = noise::<T>(&mut rng(len), len);
        let (mut expected, mut split) = (stale.clone(), true);
        // The layers are sized to be split on AVX2. Wider registers would leave some too little work.
        let isa =
            Isa::available().rfind(|&isa| !matches!(isa, Isa::Avx512 | Isa::Avx512Vnni)).unwrap();
        on_cpu(&mut Cpu::new(&mut vec![0; 6 << 20]).limit_isa(isa), &mut expected);
        for pool in &*POOLS {
            let (mut threads, mut got) = (Threads::in_pool(pool).limit_isa(isa), stale.clone());
            on_threads(&mut threads, &mut got);
            assert_same_bits(&got, &expected, &(pool.current_num_threads(), "threads", what));
            match pool.current_num_threads() {
                1 => assert_eq!(threads.splits(), 0),
                _ => split &= threads.splits() > 0,
            }
        }
        if split {
            self.split += 1
        } else {
            self.whole.push(format!("{what:?}"))
        }
        expected
    }

    #[track_caller]
    pub fn assert_all_split(self) {
        assert!(self.whole.is_empty(), "these were not split: {:#?}", self.whole);
    }

    /// Random layers test something only if enough of them are large.
    #[track_caller]
    pub fn assert_many_split(self) {
        assert!(10 * self.split >= self.whole.len(), "only {} calls were split", self.split);
    }
}

/// [`Tally::compare`]s one call, which writes a tensor of this shape, on both back ends.
macro_rules! compare {
    ($tally:expr, $what:expr, $shape:expr, |$backend:ident, $out:ident| $call:expr) => {
        $tally.compare(
            (&($what, stringify!($call)), $shape.iter().product()),
            &mut |$backend, out| {
                let $out = stridewise::ViewMut::new(out, $shape);
                $call.unwrap()
            },
            &mut |$backend, out| {
                let $out = stridewise::ViewMut::new(out, $shape);
                $call.unwrap()
            },
        )
    };
}

pub(crate) use compare;
