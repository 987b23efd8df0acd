//! All that a plan decides for the CPU.

use super::compute::MathOf;
use super::driver::{Driver, Job};
use super::nest::{Dim, Gradient, Nest};
use super::recast::Wide;
use super::{integer, pointwise, recast, small, winograd};
use crate::arch::{HOSTED, Lodger, Math, Multiply, Word};
use crate::conv::{Algorithm, ConvElement, ConvGeometry, ConvPlan};
use crate::cpu::scratch::region;
use crate::window::{max, min};

#[derive(Clone, Copy)]
pub struct Schedule<T: ConvElement, const R: usize> {
    /// The loops of the direct sum.
    pub nest: Nest<[Dim; R]>,
    /// Those for a processor with dot products, and those of Winograd's algorithm, if the layer gains
    /// by them. Their packed weights follow in this order. A microcontroller has no room for them.
    pub others: [Option<Nest<[Dim; R]>>; 2 * HOSTED as usize],
    pub route: Route<T>,
}

/// What runs a nest. These are pointers, so that firmware with `const` plans links only what they chose.
#[derive(Clone, Copy)]
pub enum Route<T: ConvElement> {
    Boxes { kernel: Multiply<MathOf<T>>, packed_driver: Driver<T> },
    Integer(integer::Plan<T>),
}

/// The shortest driver that can run a dense `nest` on packed weights.
pub const fn packed_dense_driver<T: ConvElement>(nest: &Nest) -> Driver<T> {
    if pointwise::suits(nest) {
        pointwise::run
    } else if const { HOSTED } && small::suits(nest) {
        small::run
    } else {
        Job::general
    }
}

impl<T: ConvElement, const R: usize> Schedule<T, R> {
    /// The scratch that a microcontroller keeps the schedule of a gradient or a strip in.
    pub const LODGED_BYTES: usize = if HOSTED { 0 } else { Lodger::<Self>::BYTES };

    pub const EMPTY: Self = Self {
        nest: Nest::EMPTY,
        others: [None; _],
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
        if HOSTED {
            nest.add_margins::<T>();
        }
        nest.tile_direct::<T>(scratch_goal);
        let dense = !nest.depthwise && nest.pixel_dim().is_none();
        if !dense {
            *kernel = <MathOf<T>>::DEPTHWISE;
        } else {
            *packed_driver = packed_dense_driver(nest);
        }
        let [dot, folded] = self.others.as_mut_slice() else { return };
        if const { recast::serves::<T>() } {
            *dot = recast::plan_dot(conv, nest, scratch_goal);
            if dense {
                *folded = winograd::plan::<Wide, R>(conv, algorithm);
            }
        } else if const { winograd::serves::<T>() } && dense && !pointwise::suits(nest) {
            *folded = winograd::plan::<T, R>(conv, algorithm);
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
        if let Some(folded) = self.others.last_mut() {
            *folded = None;
        }
    }

    // Inlined where it is always `None`, this crashes the MIR optimiser of rustc 1.95.
    #[inline(never)]
    const fn other(&self, index: usize) -> Option<&Nest<[Dim; R]>> {
        if index < self.others.len() { self.others[index].as_ref() } else { None }
    }

    pub const fn dot(&self) -> Option<&Nest<[Dim; R]>> {
        if const { recast::serves::<T>() } { self.other(0) } else { None }
    }

    pub const fn winograd(&self) -> Option<&Nest<[Dim; R]>> {
        if const { recast::serves::<T>() || winograd::serves::<T>() } {
            self.other(1)
        } else {
            None
        }
    }

    pub const fn scratch_len(&self) -> usize {
        self.most_scratch()[0]
    }

    pub const fn packed_scratch_len(&self) -> usize {
        self.most_scratch()[1]
    }

    /// What any nest needs, with plain weights and with packed ones.
    #[inline(always)]
    const fn most_scratch(&self) -> [usize; 2] {
        let mut lens = [
            self.nest.room.scratch + Self::LODGED_BYTES,
            self.nest.room.packed_scratch + Self::LODGED_BYTES,
        ];
        const_for!(index in 0..self.others.len() => {
            if let Some(nest) = &self.others[index] {
                lens = [max(lens[0], nest.room.scratch), max(lens[1], nest.room.packed_scratch)];
            }
        });
        lens
    }

    /// The weights of each nest, and then the room to transform a panel.
    pub const fn packed_len(&self) -> usize {
        let mut len = self.nest.room.packed;
        const_for!(index in 0..self.others.len() => {
            if let Some(nest) = &self.others[index] {
                let nest: &Nest = nest;
                len = len.saturating_add(nest.room.packed).saturating_add(region::<Word>(nest.packing_spare()));
            }
        });
        len
    }
}
