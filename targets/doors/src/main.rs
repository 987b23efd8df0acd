//! Runs each layer of `layers.rs` through every interface that it has.
#![cfg_attr(target_os = "none", no_std, no_main)]

mod table;
mod values;

use core::hint::black_box;
use core::ops::Range;

use stridewise::{
    Affine, Aligned, AvgPool, Conv, ConvPlan, Cpu, Element, Error, Layout, MaxPool, Packed, Pad,
    PadMode, Padding, Pass, Quant, Stream, Streamable, Weights,
};

use table::{Door, Row};
use values::{BORDER, FILTER_SCALE, value};

/// The output rows of a strip, and the input rows of a push.
const ROWS: usize = 4;
/// The rows of a stream's buffer.
const STREAMED_ROWS: usize = 12;
const SCRATCH_LEN: usize = 4 << 20;
/// What the models' writer gives every tensor.
const AFFINE: Affine = Affine::new(0.5, 0);
const QUANT: Quant = Quant { input: AFFINE, filter_scales: &[FILTER_SCALE], output: AFFINE };

const fn with_rows([batch, _, width, channels]: [usize; 4], rows: usize) -> [usize; 4] {
    [batch, rows, width, channels]
}

const fn row_len([_, _, width, channels]: [usize; 4]) -> usize {
    width * channels
}

fn strips(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(ROWS).map(move |start| start..rows.min(start + ROWS))
}

fn elements(rows: Range<usize>, shape: [usize; 4]) -> Range<usize> {
    rows.start * row_len(shape)..rows.end * row_len(shape)
}

/// Pushes a whole image, and then the padding after it.
fn stream<T: Element, const N: usize>(
    stream: &mut Stream<impl Streamable<Element = T>, N>,
    cpu: &mut Cpu,
    [image, padding]: [&[T]; 2],
    output: &mut [T],
) -> Result<(), Error> {
    stream.reset();
    let mut written = 0;
    for rows in image.chunks(N / STREAMED_ROWS * ROWS).chain(padding.chunks(N)) {
        written += stream.push(cpu, rows, &mut output[written..])?.len();
    }
    Ok(())
}

/// The doors that every layer has. `$layer` is what `$fixed` is, but unknown to the compiler.
macro_rules! common_doors {
    ($name:ident, $row:ident, $cpu:ident, $fixed:expr, $layer:ident) => {
        mod model {
            include!(concat!(env!("OUT_DIR"), "/", stringify!($name), "/mod.rs"));
        }
        $row.measure(Door::Const, |x, y| $fixed.forward($cpu, x, y))?;
        $row.measure_model(&mut Aligned([0; model::ARENA_LEN]), &model::MODEL);
        #[cfg(not(target_os = "none"))]
        {
            let threads = &mut stridewise::Threads::new();
            $row.measure(Door::Threads, |x, y| $layer.forward(threads, x, y))?;
        }
        $row.print(stringify!($name));
    };
}

macro_rules! strips_door {
    ($row:ident, $cpu:ident, $plan:ident, $layer:ident) => {
        let (input, output) = ($plan.input_shape(), $plan.output_shape());
        $row.measure(Door::Strips, |x, y| {
            strips(output[1]).try_for_each(|rows| {
                let x = &x[elements($plan.input_rows(rows.clone()), input)];
                $layer.forward_rows($cpu, rows.clone(), x, &mut y[elements(rows, output)])
            })
        })?;
    };
}

/// Calls `layer` in a frame of its own, as its buffers are large.
#[inline(never)]
fn alone(layer: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
    layer()
}

fn run(cpu: &mut Cpu) -> Result<(), Error> {
    macro_rules! conv {
        ($name:ident, $type:ty, $input:expr, $layout:ident $filter:expr) => {
            alone(|| {
                const fn plan_for(input: [usize; 4]) -> ConvPlan<$type, 4> {
                    let conv = Conv::new(input, Layout::NHWC, $filter, Layout::$layout);
                    let is_depthwise = matches!(stringify!($layout).as_bytes(), b"IHWO");
                    let groups = if is_depthwise { input[3] } else { 1 };
                    conv.groups(groups).padding(Padding::Same).plan()
                }
                const PLAN: ConvPlan<$type, 4> = plan_for($input);
                const STREAMED: ConvPlan<$type, 4> = plan_for(with_rows($input, STREAMED_ROWS));
                const _: () = assert!(PLAN.scratch_len(Pass::Forward) <= SCRATCH_LEN);
                static FILTER: [$type; PLAN.filter_len()] = {
                    let (mut filter, mut index) = ([0 as $type; _], 0);
                    while index < filter.len() {
                        filter[index] = value(index) as $type;
                        index += 1;
                    }
                    filter
                };
                const WEIGHTS: Weights<$type, 4> = match PLAN.weights(&FILTER, None) {
                    weights if size_of::<$type>() == 1 => weights.quant(QUANT),
                    weights => weights,
                };
                #[allow(long_running_const_eval)]
                static LAYER: Packed<$type, 4, Aligned<{ PLAN.packed_len() }>> =
                    PLAN.pack_const(WEIGHTS);

                let mut row = Row::<$type, { PLAN.input_len() }, { PLAN.output_len() }>::new();
                let (plan, weights) = black_box((&PLAN, WEIGHTS));
                row.measure(Door::OneCall, |x, y| plan.forward(cpu, x, weights, y))?;
                let mut packed = [0; PLAN.packed_len()];
                let layer = plan.pack(cpu, weights, &mut packed[..])?;
                row.measure(Door::Packed, |x, y| layer.forward(cpu, x, y))?;
                if $input[1] > 1 {
                    strips_door!(row, cpu, plan, layer);
                    let mut packed = [0; STREAMED.packed_len()];
                    let layer = black_box(&STREAMED).pack(cpu, weights, &mut packed[..])?;
                    let mut streamed = Stream::<_, { STREAMED.input_len() }>::new(layer);
                    let padding = &[0 as $type; row_len($input)];
                    row.measure(Door::Stream, |x, y| stream(&mut streamed, cpu, [x, padding], y))?;
                }
                common_doors!($name, row, cpu, LAYER, layer);
                Ok(())
            })?
        };
    }
    macro_rules! pool {
        ($name:ident, $builder:ident, $input:expr, $side:expr) => {
            alone(|| {
                const fn pool(input: [usize; 4]) -> $builder<'static, 4> {
                    $builder::new(input, [1, $side, $side, 1]).stride(&[1, 2, 2, 1])
                }
                const LENS: [usize; 3] = [
                    pool($input).plan::<i8>().input_len(),
                    pool($input).plan::<i8>().output_len(),
                    STREAMED_ROWS * row_len($input),
                ];
                let mut row = Row::<i8, { LENS[0] }, { LENS[1] }>::new();
                let plan = black_box(pool($input).try_plan()?);
                row.measure(Door::OneCall, |x, y| plan.forward(cpu, x, y))?;
                strips_door!(row, cpu, plan, plan);
                let short = black_box(pool(with_rows($input, STREAMED_ROWS)).try_plan()?);
                let mut streamed = Stream::<_, { LENS[2] }>::new(short);
                row.measure(Door::Stream, |x, y| stream(&mut streamed, cpu, [x, &[]], y))?;
                common_doors!($name, row, cpu, const { &pool($input).plan::<i8>() }, plan);
                Ok(())
            })?
        };
    }
    macro_rules! pad {
        ($name:ident, $input:expr) => {
            alone(|| {
                const PAD: Pad<i8, 4> = Pad::new($input, BORDER, PadMode::Constant(0));
                let mut row =
                    Row::<i8, { PAD.plan().input_len() }, { PAD.plan().output_len() }>::new();
                let plan = black_box(PAD.try_plan()?);
                row.measure(Door::OneCall, |x, y| plan.forward(cpu, x, y))?;
                common_doors!($name, row, cpu, const { &PAD.plan() }, plan);
                Ok(())
            })?
        };
    }
    table::print_heading();
    include!("layers.rs");
    Ok(())
}

#[cfg(not(target_os = "none"))]
fn main() -> Result<(), Error> {
    run(&mut Cpu::new(&mut vec![0; SCRATCH_LEN]))
}

#[cfg(target_os = "none")]
firmware::main!(on_firmware);

#[cfg(target_os = "none")]
fn on_firmware() -> Result<(), Error> {
    run(&mut Cpu::new(firmware::singleton!([u8; SCRATCH_LEN] = [0; _])))
}
