//! All that a plan decides for the CPU.

use super::compute::MathOf;
use super::driver::{Driver, Job};
use super::nest::{Dim, Gradient, Nest};
use super::tiling::Budget;
use super::{dot, integer, pointwise, winograd};
use crate::arch::{HOSTED, Lodger, Math, Multiply};
use crate::conv::{Algorithm, ConvElement, ConvGeometry, ConvPlan};
use crate::cpu::scratch::region;
use crate::window::{max, min};

#[derive(Clone, Copy)]
pub struct Schedule<T: ConvElement, const R: usize> {
    /// The loops of the direct sum.
    pub nest: Nest<[Dim; R]>,
    /// Those of Winograd's algorithm for floats, or of dot products for `i8`, if the layer gains by
    /// them. A microcontroller has no room for them.
    pub second: [Option<Nest<[Dim; R]>>; HOSTED as usize],
    pub route: Route<T>,
}

/// What runs a nest. These are pointers, so that firmware with `const` plans links only what they chose.
#[derive(Clone, Copy)]
pub enum Route<T: ConvElement> {
    Boxes { kernel: Multiply<MathOf<T>>, packed_driver: Driver<T> },
    Integer(integer::Plan<T>),
}

impl<T: ConvElement, const R: usize> Schedule<T, R> {
    /// The scratch that a microcontroller keeps the schedule of a gradient or a strip in.
    pub const LODGED_BYTES: usize = if HOSTED { 0 } else { Lodger::<Self>::BYTES };

    pub const EMPTY: Self = Self {
        nest: Nest::EMPTY,
        second: [None; HOSTED as usize],
        route: match integer::Plan::EMPTY {
            Some(plan) => Route::Integer(plan),
            None => Route::Boxes { kernel: <MathOf<T>>::DENSE, packed_driver: Job::general },
        },
    };

    /// Makes an [`EMPTY`](Self::EMPTY) schedule that of `conv`. It works in place, as a schedule is
    /// large for a microcontroller's stack.
    pub const fn lower(
        &mut self,
        conv: &ConvGeometry<R>,
        algorithm: Algorithm,
        scratch_goal: usize,
    ) {
        self.nest.lower::<T>(conv, None);
        let nest: &mut Nest = &mut self.nest;
        if conv.output.len() == 0 {
            nest.outer.count = 0;
            return;
        }
        if const { integer::serves::<T>() } {
            if let Route::Integer(plan) = &mut self.route {
                let mut transposed = false;
                const_for!(role in 0..R => { transposed |= conv.reversed[role] || conv.axes[role].input_dilation > 1 });
                plan.fit(
                    nest,
                    transposed,
                    min(scratch_goal, 8 << 10).saturating_sub(Self::LODGED_BYTES),
                );
            }
            return;
        }
        let Route::Boxes { kernel, packed_driver } = &mut self.route else { return };
        if HOSTED && nest.depthwise {
            nest.add_margin::<T>();
        }
        nest.tile::<T>(&Budget::DIRECT);
        if nest.depthwise {
            *kernel = <MathOf<T>>::DEPTHWISE;
            return;
        }
        let pointwise = pointwise::suits(nest);
        if pointwise {
            *packed_driver = pointwise::run;
        }
        if let Some(slot) = self.second.first_mut() {
            if const { dot::serves::<T>() } {
                *slot = dot::plan(conv);
            } else if const { winograd::serves::<T>() } && !pointwise {
                *slot = winograd::plan::<T, R>(conv, algorithm);
            }
        }
    }

    /// As [`lower`](Self::lower), for a gradient.
    // Out of line, so that the derived geometry has left the stack when the driver runs.
    #[inline(never)]
    pub const fn lower_gradient(&mut self, plan: &ConvPlan<T, R>, gradient: Gradient) {
        let mut conv = plan.geometry;
        match gradient {
            Gradient::Input => conv.make_grad_input(),
            Gradient::Filter => conv.make_grad_filter(),
        }
        self.nest.gradient = Some(gradient);
        self.lower(&conv, plan.algorithm, usize::MAX);
    }

    pub const fn drop_winograd(&mut self) {
        if winograd::serves::<T>() {
            self.second = [None; HOSTED as usize];
        }
    }

    // Inlined where it is always `None`, this crashes the MIR optimiser of rustc 1.95.
    #[inline(never)]
    const fn second_if(&self, served: bool) -> Option<&Nest<[Dim; R]>> {
        match self.second.first() {
            Some(nest) if served => nest.as_ref(),
            _ => None,
        }
    }

    pub const fn second(&self) -> Option<&Nest<[Dim; R]>> {
        self.second_if(winograd::serves::<T>() || dot::serves::<T>())
    }

    pub const fn winograd(&self) -> Option<&Nest<[Dim; R]>> {
        self.second_if(winograd::serves::<T>())
    }

    pub const fn dot(&self) -> Option<&Nest<[Dim; R]>> {
        self.second_if(dot::serves::<T>())
    }

    pub const fn scratch_len(&self) -> usize {
        match self.second() {
            Some(nest) => max(nest.room.scratch, self.nest.room.scratch),
            None => self.nest.room.scratch + Self::LODGED_BYTES,
        }
    }

    pub const fn packed_scratch_len(&self) -> usize {
        match self.second() {
            Some(nest) => max(nest.room.packed_scratch, self.nest.room.packed_scratch),
            None => self.nest.room.packed_scratch + Self::LODGED_BYTES,
        }
    }

    /// The direct weights come first. The second nest's follow, then the room to transform a panel.
    pub const fn packed_len(&self) -> usize {
        let Some(nest) = self.second() else { return self.nest.room.packed };
        let nest: &Nest = nest;
        self.nest
            .room
            .packed
            .saturating_add(nest.room.packed)
            .saturating_add(region::<f32>(nest.packing_spare()))
    }
}
