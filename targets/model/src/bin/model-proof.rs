//! Links only if no model can panic or allocate, whatever its arena. It is never run.
#![no_std]
#![no_main]

use firmware as _;
use proof::{any, keep};

#[unsafe(no_mangle)]
extern "C" fn main() {
    for (model, _) in model::MODELS {
        keep!((model.run)(any()));
    }
}
