//! A convolutional network for 8×8 digits: its training in `f32`, and its quantization to `i8`.
//!
//! ```text
//! 8×8×1 → mirror pad → 3×3 convolution, ReLU → 2×2 max pool
//!       → mirror pad → 3×3 convolution, ReLU → 2×2 average pool → dense → 10 scores
//! ```
//!
//! It needs no `std`, no heap and no maths library, so firmware can include this file. Every large
//! value starts as a `const` of zeros and is filled in place, so it can be a `static`.
//! The passes run in any [`Home`], which for `examples/jetson.rs` is a GPU.

use stridewise::{
    Affine, AvgPool, AvgPoolPlan, Backend, Conv, ConvElement, ConvPlan, Element, Error, Host, In,
    Layout, MaxPool, MaxPoolPlan, Memory, Out, Pad, PadMode, PadPlan, Pass, PoolElement, Quant,
    QuantBuffers, Tensor, Weights, axpby, clamp_grad,
};

pub const SIDE: usize = 8;
pub const CLASSES: usize = 10;
/// The value of a pixel that is all ink.
pub const INK: u8 = 16;

/// Rows of pixels in `0..=INK`.
pub type Image = [u8; SIDE * SIDE];

const CHANNELS1: usize = 12;
const CHANNELS2: usize = 24;
const BORDER: [[isize; 2]; 4] = [[0, 0], [1, 1], [1, 1], [0, 0]];
const HALVE: [usize; 4] = [1, 2, 2, 1];
const RELU: [f32; 2] = [0.0, f32::INFINITY];
/// What the `i8` network's input means. It holds every pixel exactly.
const PIXELS: Affine = Affine::new(1.0 / 64.0, 0);

/// Where the network keeps its tensors.
pub trait Home {
    type Memory: Memory;
    type Array<T: Element, const N: usize>;

    /// The first `len` elements of `array`.
    fn front<T: Element, const N: usize>(
        array: &Self::Array<T, N>,
        len: usize,
    ) -> <Self::Memory as Memory>::Ref<'_, T>;

    fn front_mut<T: Element, const N: usize>(
        array: &mut Self::Array<T, N>,
        len: usize,
    ) -> <Self::Memory as Memory>::Mut<'_, T>;

    fn view<T: Element, const N: usize, const R: usize>(
        array: &Self::Array<T, N>,
        shape: [usize; R],
    ) -> In<'_, Self::Memory, T, R> {
        Tensor::new(Self::front(array, N), shape)
    }

    fn view_mut<T: Element, const N: usize, const R: usize>(
        array: &mut Self::Array<T, N>,
        shape: [usize; R],
    ) -> Out<'_, Self::Memory, T, R> {
        Tensor::new(Self::front_mut(array, N), shape)
    }
}

/// Plain arrays, inside the value that owns them.
pub struct Inline;

impl Home for Inline {
    type Memory = Host;
    type Array<T: Element, const N: usize> = [T; N];

    fn front<T: Element, const N: usize>(array: &[T; N], len: usize) -> &[T] {
        &array[..len]
    }

    fn front_mut<T: Element, const N: usize>(array: &mut [T; N], len: usize) -> &mut [T] {
        &mut array[..len]
    }
}

/// The plan of each layer, for elements of type `T`.
struct Plans<T>(core::marker::PhantomData<T>);

impl<T: ConvElement + PoolElement> Plans<T> {
    const PAD1: PadPlan<T, 4> = Pad::new([1, SIDE, SIDE, 1], BORDER, PadMode::Reflect).plan();
    const CONV1: ConvPlan<T, 4> = Self::conv(Self::PAD1.output_shape(), 3, CHANNELS1);
    const MAX: MaxPoolPlan<T, 4> =
        MaxPool::new(Self::CONV1.output_shape(), HALVE).stride(&HALVE).plan();
    const PAD2: PadPlan<T, 4> = Pad::new(Self::MAX.output_shape(), BORDER, PadMode::Reflect).plan();
    const CONV2: ConvPlan<T, 4> = Self::conv(Self::PAD2.output_shape(), 3, CHANNELS2);
    const AVG: AvgPoolPlan<T, 4> =
        AvgPool::new(Self::CONV2.output_shape(), HALVE).stride(&HALVE).plan();
    /// A filter that covers its whole input is a dense layer.
    const DENSE: ConvPlan<T, 4> = Self::conv(Self::AVG.output_shape(), SIDE / 4, CLASSES);

    const fn conv(input: [usize; 4], side: usize, channels: usize) -> ConvPlan<T, 4> {
        Conv::new(input, Layout::NHWC, [channels, side, side, input[3]], Layout::OHWI).plan()
    }

    const fn scratch_len(pass: Pass) -> usize {
        largest(&[
            Self::CONV1.scratch_len(pass),
            Self::MAX.scratch_len(pass),
            Self::CONV2.scratch_len(pass),
            Self::AVG.scratch_len(pass),
            Self::DENSE.scratch_len(pass),
        ])
    }
}

type Real = Plans<f32>;
type Integer = Plans<i8>;

/// The bytes of scratch that a `Cpu` needs for [`Network`].
pub const TRAINING_SCRATCH_LEN: usize = Real::scratch_len(Pass::All);
/// The bytes of scratch that a `Cpu` needs for [`QuantizedNetwork`].
pub const QUANTIZED_SCRATCH_LEN: usize = Integer::scratch_len(Pass::Forward);

const FILTER1: usize = Real::CONV1.filter_len();
const FILTER2: usize = Real::CONV2.filter_len();
const FILTER3: usize = Real::DENSE.filter_len();

const fn largest(values: &[usize]) -> usize {
    match values {
        [] => 0,
        [first, rest @ ..] if *first > largest(rest) => *first,
        [_, rest @ ..] => largest(rest),
    }
}

/// The tensors between the layers, or their gradients.
pub struct Activations<T: Element, H: Home = Inline> {
    pub image: H::Array<T, { Real::PAD1.input_len() }>,
    pub pad1: H::Array<T, { Real::PAD1.output_len() }>,
    pub conv1: H::Array<T, { Real::CONV1.output_len() }>,
    pub max: H::Array<T, { Real::MAX.output_len() }>,
    pub pad2: H::Array<T, { Real::PAD2.output_len() }>,
    pub conv2: H::Array<T, { Real::CONV2.output_len() }>,
    pub avg: H::Array<T, { Real::AVG.output_len() }>,
    pub scores: H::Array<T, CLASSES>,
}

impl<T: ConvElement + PoolElement> Activations<T> {
    pub const fn filled(value: T) -> Self {
        Self {
            image: [value; _],
            pad1: [value; _],
            conv1: [value; _],
            max: [value; _],
            pad2: [value; _],
            conv2: [value; _],
            avg: [value; _],
            scores: [value; _],
        }
    }
}

impl<T: ConvElement + PoolElement, H: Home> Activations<T, H> {
    /// Runs every layer from `self.image`.
    fn forward(
        &mut self,
        backend: &mut impl Backend<T, H::Memory>,
        [conv1, conv2, dense]: [Weights<T, 4, H::Memory>; 3],
    ) -> Result<(), Error> {
        macro_rules! layer {
            ($plan:ident: $input:ident $(, $weights:ident)? => $output:ident) => {
                let plan = &Plans::<T>::$plan;
                let input = H::view(&self.$input, plan.input_shape());
                let output = H::view_mut(&mut self.$output, plan.output_shape());
                plan.forward(backend, input, $($weights,)? output)?;
            };
        }
        layer!(PAD1: image => pad1);
        layer!(CONV1: pad1, conv1 => conv1);
        layer!(MAX: conv1 => max);
        layer!(PAD2: max => pad2);
        layer!(CONV2: pad2, conv2 => conv2);
        layer!(AVG: conv2 => avg);
        layer!(DENSE: avg, dense => scores);
        Ok(())
    }
}

/// The class with the highest score.
pub fn highest<T: PartialOrd>(scores: &[T; CLASSES]) -> usize {
    (0..CLASSES).fold(0, |best, class| if scores[class] > scores[best] { class } else { best })
}

/// A pixel as the network sees it, in `-1.0..=1.0`.
pub fn centred(pixel: u8) -> f32 {
    2.0 * f32::from(pixel) / f32::from(INK) - 1.0
}

/// A convolution's `F` weights and `C` biases.
#[repr(C)]
pub struct Layer<const F: usize, const C: usize, H: Home = Inline> {
    pub filter: H::Array<f32, F>,
    pub bias: H::Array<f32, C>,
}

impl<const F: usize, const C: usize> Layer<F, C> {
    const ZERO: Self = Self { filter: [0.0; F], bias: [0.0; C] };

    fn randomize(&mut self, random: &mut Random) {
        // He's uniform bound is √(6 / inputs).
        let bound = 1.0 / (F / C / 6).isqrt() as f32;
        self.filter.fill_with(|| bound * random.signed());
        self.bias.fill(0.0);
    }
}

impl<const F: usize, const C: usize, H: Home> Layer<F, C, H> {
    fn weights(&self, plan: &ConvPlan<f32, 4>) -> Weights<'_, f32, 4, H::Memory> {
        Weights::new(H::view(&self.filter, plan.filter_shape()), Some(H::view(&self.bias, [C])))
    }

    /// Takes `grad_output` back to `grad_input`, if that is wanted, and steps the weights downhill.
    fn descend<const I: usize, const O: usize>(
        &mut self,
        backend: &mut impl Backend<f32, H::Memory>,
        plan: &ConvPlan<f32, 4>,
        input: &H::Array<f32, I>,
        grad_output: &H::Array<f32, O>,
        grad_input: Option<&mut H::Array<f32, I>>,
        step: &mut Step<H>,
    ) -> Result<(), Error> {
        let (input_shape, filter_shape) = (plan.input_shape(), plan.filter_shape());
        let grad_output = H::view(grad_output, plan.output_shape());
        if let Some(grad_input) = grad_input {
            let filter = H::view(&self.filter, filter_shape);
            plan.grad_input(backend, filter, grad_output, H::view_mut(grad_input, input_shape))?;
        }
        let grad_filter = Tensor::new(H::front_mut(&mut step.grad, F), filter_shape);
        plan.grad_filter(backend, H::view(input, input_shape), grad_output, grad_filter)?;
        step.apply(backend, &mut self.filter)?;
        plan.grad_bias(backend, grad_output, Tensor::new(H::front_mut(&mut step.grad, C), [C]))?;
        step.apply(backend, &mut self.bias)
    }
}

/// One step of gradient descent. Each gradient is applied at once, so they all share one buffer.
pub struct Step<H: Home> {
    pub rate: f32,
    pub grad: H::Array<f32, { largest(&[FILTER1, FILTER2, FILTER3]) }>,
}

impl<H: Home> Step<H> {
    fn apply<const N: usize>(
        &self,
        backend: &mut impl Backend<f32, H::Memory>,
        weights: &mut H::Array<f32, N>,
    ) -> Result<(), Error> {
        let grad = Tensor::new(H::front(&self.grad, N), [N]);
        axpby(backend, -self.rate, grad, 1.0, H::view_mut(weights, [N]))
    }
}

/// The memory that training needs besides the [`Network`] and the scratch.
pub struct Workspace<H: Home = Inline> {
    pub values: Activations<f32, H>,
    pub grads: Activations<f32, H>,
    pub step: Step<H>,
}

impl Workspace {
    pub const ZERO: Self = Self {
        values: Activations::filled(0.0),
        grads: Activations::filled(0.0),
        step: Step { rate: 0.0, grad: [0.0; _] },
    };
}

// Training must fit a microcontroller's 64 KiB, with 8 KiB of scratch and 8 KiB of stack.
const _: () = assert!(size_of::<Network>() + size_of::<Workspace>() <= 48 * 1024);

/// The `f32` weights. The layout is fixed, so that firmware can embed a host's bytes.
#[repr(C)]
pub struct Network<H: Home = Inline> {
    pub conv1: Layer<FILTER1, CHANNELS1, H>,
    pub conv2: Layer<FILTER2, CHANNELS2, H>,
    pub dense: Layer<FILTER3, CLASSES, H>,
}

impl Network {
    pub const ZERO: Self = Self { conv1: Layer::ZERO, conv2: Layer::ZERO, dense: Layer::ZERO };

    /// Sets the weights that training starts from.
    pub fn randomize(&mut self, random: &mut Random) {
        self.conv1.randomize(random);
        self.conv2.randomize(random);
        self.dense.randomize(random);
    }

    pub fn classify(
        &self,
        backend: &mut impl Backend<f32>,
        values: &mut Activations<f32>,
        image: &Image,
    ) -> Result<usize, Error> {
        values.image = image.map(centred);
        self.forward(backend, values).map(|()| highest(&values.scores))
    }

    /// Takes one step down the cross-entropy of one digit. Returns the class from before the step.
    pub fn train(
        &mut self,
        backend: &mut impl Backend<f32>,
        workspace: &mut Workspace,
        image: &Image,
        label: usize,
        rate: f32,
    ) -> Result<usize, Error> {
        let class = self.classify(backend, &mut workspace.values, image)?;
        workspace.step.rate = rate;
        workspace.grads.scores = cross_entropy_grad(&workspace.values.scores, label);
        self.backward(backend, workspace).map(|()| class)
    }
}

impl<H: Home> Network<H> {
    fn weights(&self) -> [Weights<'_, f32, 4, H::Memory>; 3] {
        let [low, high] = RELU;
        [
            self.conv1.weights(&Real::CONV1).clamp(low, high),
            self.conv2.weights(&Real::CONV2).clamp(low, high),
            self.dense.weights(&Real::DENSE),
        ]
    }

    /// From `values.image` to `values.scores`.
    pub fn forward(
        &self,
        backend: &mut impl Backend<f32, H::Memory>,
        values: &mut Activations<f32, H>,
    ) -> Result<(), Error> {
        values.forward(backend, self.weights())
    }

    /// Takes `grads.scores` back through every layer, and steps each downhill.
    pub fn backward(
        &mut self,
        backend: &mut impl Backend<f32, H::Memory>,
        Workspace { values, grads, step }: &mut Workspace<H>,
    ) -> Result<(), Error> {
        let grad_avg = Some(&mut grads.avg);
        self.dense.descend(backend, &Real::DENSE, &values.avg, &grads.scores, grad_avg, step)?;
        Real::AVG.grad_input(
            backend,
            H::view(&grads.avg, Real::AVG.output_shape()),
            H::view_mut(&mut grads.conv2, Real::AVG.input_shape()),
        )?;
        relu_grad::<H, _>(backend, &values.conv2, &mut grads.conv2)?;
        let grad_pad2 = Some(&mut grads.pad2);
        self.conv2.descend(backend, &Real::CONV2, &values.pad2, &grads.conv2, grad_pad2, step)?;
        Real::PAD2.grad_input(
            backend,
            H::view(&grads.pad2, Real::PAD2.output_shape()),
            H::view_mut(&mut grads.max, Real::PAD2.input_shape()),
        )?;
        Real::MAX.grad_input(
            backend,
            H::view(&values.conv1, Real::MAX.input_shape()),
            H::view(&values.max, Real::MAX.output_shape()),
            H::view(&grads.max, Real::MAX.output_shape()),
            H::view_mut(&mut grads.conv1, Real::MAX.input_shape()),
        )?;
        relu_grad::<H, _>(backend, &values.conv1, &mut grads.conv1)?;
        self.conv1.descend(backend, &Real::CONV1, &values.pad1, &grads.conv1, None, step)
    }
}

fn relu_grad<H: Home, const N: usize>(
    backend: &mut impl Backend<f32, H::Memory>,
    output: &H::Array<f32, N>,
    grad: &mut H::Array<f32, N>,
) -> Result<(), Error> {
    clamp_grad(backend, H::view(output, [N]), RELU[0], RELU[1], H::view_mut(grad, [N]))
}

/// The softmax of `scores`, less the target.
pub fn cross_entropy_grad(scores: &[f32; CLASSES], label: usize) -> [f32; CLASSES] {
    /// The share of the target that is spread over all classes. It keeps the scores small, so that
    /// `i8` resolves them well.
    const SMOOTHING: f32 = 0.1;
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    let shares = scores.map(|score| exp(score - top));
    let total: f32 = shares.iter().sum();
    core::array::from_fn(|class| {
        let hit = if class == label { 1.0 - SMOOTHING } else { 0.0 };
        shares[class] / total - hit - SMOOTHING / CLASSES as f32
    })
}

/// About `eˣ` for `x ≤ 0`, as `(1 + x/256)²⁵⁶`: the same bits on every target.
fn exp(x: f32) -> f32 {
    (0..8).fold(1.0 + x.max(-32.0) / 256.0, |power, _| power * power)
}

/// A convolution's `i8` weights, and what its output means.
#[repr(C)]
struct QuantizedLayer<const F: usize, const C: usize> {
    filter: [i8; F],
    bias: [i32; C],
    filter_scales: [f32; C],
    output: Affine,
}

impl<const F: usize, const C: usize> QuantizedLayer<F, C> {
    const ZERO: Self =
        Self { filter: [0; F], bias: [0; C], filter_scales: [0.0; C], output: Affine::new(0.0, 0) };

    fn quantize(
        &mut self,
        plan: &ConvPlan<i8, 4>,
        trained: Weights<f32, 4>,
        input: Affine,
        [low, high]: [f32; 2],
    ) -> Result<(), Error> {
        let Self { filter, bias, filter_scales, output } = self;
        *output = Affine::from_range::<i8>(low, high)?;
        plan.quantize(trained, input, *output, QuantBuffers { filter, bias, filter_scales })
            .map(drop)
    }

    /// A ReLU needs no clamp here: its range starts at 0, which becomes the lowest `i8`.
    fn weights(&self, plan: &ConvPlan<i8, 4>, input: Affine) -> Weights<'_, i8, 4> {
        plan.weights(&self.filter, Some(&self.bias)).quant(Quant {
            input,
            filter_scales: &self.filter_scales,
            output: self.output,
        })
    }
}

/// The `i8` weights. Pools and padding keep the meaning of their input.
#[repr(C)]
pub struct QuantizedNetwork {
    conv1: QuantizedLayer<FILTER1, CHANNELS1>,
    conv2: QuantizedLayer<FILTER2, CHANNELS2>,
    dense: QuantizedLayer<FILTER3, CLASSES>,
}

// The filters leave no padding before the biases.
const _: () = assert!((FILTER1 | FILTER2 | FILTER3).is_multiple_of(4));

impl QuantizedNetwork {
    pub const ZERO: Self = Self {
        conv1: QuantizedLayer::ZERO,
        conv2: QuantizedLayer::ZERO,
        dense: QuantizedLayer::ZERO,
    };

    /// Takes the weights of `trained`, with the ranges that its outputs have on `images`.
    pub fn quantize(
        &mut self,
        backend: &mut impl Backend<f32>,
        trained: &Network,
        values: &mut Activations<f32>,
        images: impl IntoIterator<Item = Image>,
    ) -> Result<(), Error> {
        let mut ranges = [[0.0_f32; 2]; 3];
        for image in images {
            trained.classify(backend, values, &image)?;
            let outputs = [&values.conv1[..], &values.conv2, &values.scores];
            for (range, output) in ranges.iter_mut().zip(outputs) {
                *range = output.iter().fold(*range, |[low, high], &y| [low.min(y), high.max(y)]);
            }
        }
        let [conv1, conv2, dense] = trained.weights();
        self.conv1.quantize(&Integer::CONV1, conv1, PIXELS, ranges[0])?;
        self.conv2.quantize(&Integer::CONV2, conv2, self.conv1.output, ranges[1])?;
        self.dense.quantize(&Integer::DENSE, dense, self.conv2.output, ranges[2])
    }

    pub fn classify(
        &self,
        backend: &mut impl Backend<i8>,
        values: &mut Activations<i8>,
        image: &Image,
    ) -> Result<usize, Error> {
        values.image = image.map(|pixel| PIXELS.integer(centred(pixel)));
        let weights = [
            self.conv1.weights(&Integer::CONV1, PIXELS),
            self.conv2.weights(&Integer::CONV2, self.conv1.output),
            self.dense.weights(&Integer::DENSE, self.conv2.output),
        ];
        values.forward(backend, weights).map(|()| highest(&values.scores))
    }
}

/// A linear congruential generator with Knuth's constants, which any seed suits.
pub struct Random(pub u64);

impl Random {
    fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 32) as u32
    }

    /// A number in `-1.0..=1.0`.
    fn signed(&mut self) -> f32 {
        self.bits() as i32 as f32 / -(i32::MIN as f32)
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in 1..items.len() {
            items.swap(last, self.bits() as usize % (last + 1));
        }
    }
}
