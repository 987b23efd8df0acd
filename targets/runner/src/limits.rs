//! The limits on stack, scratch and code that the crate promises for the Cortex-M4.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use crate::bench::{self, Bench};
use crate::cargo::{self, Profile};
use crate::cores::M4;
use crate::size;

const STACK: u64 = 1024;
const SCRATCH: u64 = 8 * 1024;
/// Of the `size-conv` firmware, without the compiler's routines.
const CODE: u64 = 6 * 1024;
/// The same of `size-kws`: what CMSIS-NN's fastest build links for those layers.
const KWS_CODE: u64 = 32_184;

pub fn run(profiles: &[Profile]) -> Result<()> {
    let mut exceeded = 0;
    let mut report = |what: &str, bytes: u64, limit: u64| {
        let verdict = if bytes > limit { "OVER" } else { "ok" };
        println!("{verdict:4} {bytes:5} of {limit:4} bytes  {what}");
        exceeded += usize::from(bytes > limit);
    };

    for (name, size) in size::measure(M4, &["conv", "pool", "pad"].map(str::to_owned))? {
        report(&format!("stack of size-{name}"), size.stack, STACK);
        if name == "conv" {
            report("code of size-conv", size.code, CODE);
        }
    }

    for size in size::measure(M4, &["kws".to_owned()])?.values() {
        report("code of size-kws", size.code, KWS_CODE);
    }

    let layers = bench::read(&cargo::workspace().join("suite/layers.jsonl"))?;
    for &profile in profiles {
        let bench = Bench::build(M4, profile)?;
        // The most that each pass of each operation takes, and the layer that takes it.
        let (mut stacks, mut scratch) = (BTreeMap::new(), (0, String::new()));
        for layer in &layers {
            for cost in bench.measure(layer, "all").context(layer.id.clone())? {
                let operation = layer.id.split('/').next().unwrap_or_default();
                let stack = stacks.entry(format!("{operation} {}", cost.pass)).or_insert((0, ""));
                *stack = (*stack).max((cost.stack, &layer.id));
                scratch = scratch.max((cost.scratch, format!("{} of {}", cost.pass, layer.id)));
            }
        }
        let level = profile.opt_level();
        for (pass, (stack, id)) in stacks {
            report(&format!("stack of {pass} at opt-level {level} ({id})"), stack, STACK);
        }
        report(&format!("scratch at opt-level {level} ({})", scratch.1), scratch.0, SCRATCH);
    }
    ensure!(exceeded == 0, "{exceeded} limits are exceeded");
    Ok(())
}
