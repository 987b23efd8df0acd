//! The CUDA back end. Each check is two tests, both ignored unless asked for: `on-gpu` runs those
//! in `gpu`, and `.ci/cuda` those in `emulated`.
//!
//! `STRIDEWISE_SAMPLE=n` takes only every `n`th conformance case and random layer.

#[path = "../tools/allocations.rs"]
mod allocations;
mod calls;
#[expect(dead_code, reason = "the host's runner uses the rest")]
#[path = "../conformance/case.rs"]
mod case;
#[path = "../conformance/layer/mod.rs"]
mod layer;
mod layers;
#[expect(dead_code, reason = "the benchmarks use the rest")]
#[path = "../conformance/line.rs"]
mod line;
mod machine;

use std::env;

use stridewise::cuda::Cuda;

use case::{Case, at};
use layer::Result;
use machine::{Gpu, in_parallel};

/// The share of `items` that `STRIDEWISE_SAMPLE` asks for.
fn sample<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let every = env::var("STRIDEWISE_SAMPLE").map_or(Ok(1), |text| text.parse())?;
    Ok(items.into_iter().step_by(usize::max(every, 1)).collect())
}

fn conformance_cases_pass() -> Result {
    let cases = sample(case::read_directory(&case::directory())?)?;
    let check =
        |gpu: Gpu, line: &str| Case::parse(line).and_then(|case| case.check_on(gpu, case.calls()));
    in_parallel(
        &cases,
        || Gpu::new(|cuda| cuda),
        |&gpu, (place, line)| check(gpu, line).map_err(at(place)),
    )?;
    println!("{} cases passed", cases.len());
    Ok(())
}

fn is_emulated() -> Result<bool> {
    Ok(Cuda::new(0)?.stream().context().name()? == "emulator")
}

macro_rules! on_both {
    ($($($module:ident)::+ => $name:ident,)*) => {
        mod gpu {$(
            #[test]
            #[ignore = "needs a GPU"]
            fn $name() -> crate::Result {
                assert!(!crate::is_emulated()?, "this is the emulator");
                $($module)::+::$name()
            }
        )*}

        mod emulated {$(
            #[test]
            #[ignore = "needs the emulator"]
            fn $name() -> crate::Result {
                assert!(crate::is_emulated()?, "this is a GPU");
                $($module)::+::$name()
            }
        )*}
    };
}

on_both! {
    crate => conformance_cases_pass,
    crate::layers => listed_layers_equal_the_reference_and_repeat,
    crate::layers => random_layers_equal_the_reference_and_repeat,
    crate::calls => a_bad_argmax_writes_nothing_and_fails_the_next_wait,
    crate::calls => sums_that_can_overflow_are_refused,
    crate::calls => extreme_multipliers_round_as_the_reference_does,
    crate::calls => wrong_buffers_and_devices_are_errors,
    crate::calls => prepared_calls_allocate_nothing_and_replay_from_a_graph,
    crate::calls => unaligned_buffers_give_the_same_bits,
    crate::calls => element_wise_steps_give_the_cpus_bits,
    crate::calls => shared_and_foreign_buffers_need_no_copy,
    crate::calls => strips_equal_the_whole,
    crate::calls => huge_windows_and_strides_answer_at_once,
    crate::calls => any_plain_element_is_padded,
    crate::calls => the_cache_is_used_and_mended,
}

#[test]
fn a_missing_driver_or_device_is_an_error() {
    let error = Cuda::new(999).expect_err("no machine has a thousand GPUs").to_string();
    let causes = [
        "the CUDA driver's library (libcuda) was not found",
        "there is no CUDA device of that number",
    ];
    assert!(causes.contains(&&*error), "{error}");
}
