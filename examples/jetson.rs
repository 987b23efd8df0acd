//! Trains the network of `examples/digits` on a GPU. The weights never leave it, and every run
//! ends on the same bits.
//!
//! ```text
//! cargo run --release --features cuda --example jetson [-- <folder for compiled kernels>]
//! ```

#[path = "digits/data.rs"]
mod data;
#[allow(dead_code, reason = "this program neither trains on the host nor quantizes")]
#[path = "digits/network.rs"]
mod network;
#[path = "digits/schedule.rs"]
mod schedule;

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::ExitCode;
use std::time::Instant;

use stridewise::cuda::{Cuda, Device, DeviceBuffer, DeviceSlice, DeviceSliceMut, Graph};
use stridewise::{Element, Error};

use data::{Digit, TEST_COUNT};
use network::{
    Activations, CLASSES, Home, Image, Layer, Network, Step, Workspace, centred,
    cross_entropy_grad, highest,
};
use schedule::EPOCHS;

struct OnGpu;

impl Home for OnGpu {
    type Memory = Device;
    type Array<T: Element, const N: usize> = DeviceBuffer<T>;

    fn front<T: Element, const N: usize>(
        array: &DeviceBuffer<T>,
        len: usize,
    ) -> DeviceSlice<'_, T> {
        array.as_slice().get(0..len).expect("the buffer has `N` elements")
    }

    fn front_mut<T: Element, const N: usize>(
        array: &mut DeviceBuffer<T>,
        len: usize,
    ) -> DeviceSliceMut<'_, T> {
        array.as_mut_slice().get(0..len).expect("the buffer has `N` elements")
    }
}

/// The network on the GPU, with each of its two passes recorded as a graph.
struct Trainer {
    gpu: Cuda,
    _network: Network<OnGpu>,
    workspace: Workspace<OnGpu>,
    forward: Graph,
    backward: Graph,
}

impl Trainer {
    fn new(mut gpu: Cuda, start: &Network) -> Result<Self, Error> {
        /// A struct whose fields are copies on the GPU of those of `$from`.
        macro_rules! upload {
            ($from:expr => $type:ident { $($field:ident),* }) => {
                $type { $($field: gpu.upload(&$from.$field)?),* }
            };
        }
        let mut network = Network::<OnGpu> {
            conv1: upload!(start.conv1 => Layer { filter, bias }),
            conv2: upload!(start.conv2 => Layer { filter, bias }),
            dense: upload!(start.dense => Layer { filter, bias }),
        };
        let Workspace { values, step, .. } = Workspace::ZERO;
        let tensors = || -> Result<_, Error> {
            Ok(upload!(values => Activations { image, pad1, conv1, max, pad2, conv2, avg, scores }))
        };
        // A graph's numbers are fixed, so the learning rate goes into the gradient of the scores.
        let step = Step { rate: 1.0, grad: gpu.upload(&step.grad)? };
        let mut workspace = Workspace::<OnGpu> { values: tensors()?, grads: tensors()?, step };
        let forward = gpu.capture(|gpu| network.forward(gpu, &mut workspace.values))?;
        let backward = gpu.capture(|gpu| network.backward(gpu, &mut workspace))?;
        Ok(Self { gpu, _network: network, workspace, forward, backward })
    }

    fn scores(&mut self, image: &Image) -> Result<[f32; CLASSES], Error> {
        let mut scores = [0.0; CLASSES];
        self.gpu.write(&image.map(centred), &mut self.workspace.values.image)?;
        // SAFETY: `self` owns the back end and every buffer that the graph was recorded with.
        unsafe { self.gpu.replay(&self.forward) }?;
        self.gpu.read(&self.workspace.values.scores, &mut scores)?;
        Ok(scores)
    }

    /// Takes one step, and returns the class from before it.
    fn train(&mut self, digit: &Digit, rate: f32) -> Result<usize, Error> {
        let scores = self.scores(&digit.image)?;
        let grad = cross_entropy_grad(&scores, digit.label).map(|grad| rate * grad);
        self.gpu.write(&grad, &mut self.workspace.grads.scores)?;
        // SAFETY: as in `scores`.
        unsafe { self.gpu.replay(&self.backward) }?;
        Ok(highest(&scores))
    }
}

fn run() -> Result<(), Error> {
    let gpu = env::args_os().nth(1).into_iter().fold(Cuda::new(0)?, Cuda::cache_in);
    println!("GPU: {}", gpu.stream().context().name()?);
    let (clock, (start, random)) = (Instant::now(), schedule::start());
    let mut trainer = Trainer::new(gpu, &start)?;
    println!("Kernels ready after {:.2} s", clock.elapsed().as_secs_f64());
    schedule::run(
        random,
        |digit, rate| trainer.train(digit, rate),
        |epoch, accuracy| println!("  epoch {epoch:2} of {EPOCHS}: {accuracy:5.1}% right"),
    )?;

    let (mut classes, mut digest) = (Vec::new(), DefaultHasher::new());
    for index in 0..TEST_COUNT {
        let scores = trainer.scores(&data::test(index).image)?;
        classes.push(highest(&scores));
        scores.map(f32::to_bits).hash(&mut digest);
    }
    let accuracy = schedule::accuracy(&classes);
    println!("Accuracy on {TEST_COUNT} digits it did not train on: {accuracy:.2}%");
    println!("Digest of their scores, the same on every run: {:016x}", digest.finish());
    println!("Time: {:.2} s", clock.elapsed().as_secs_f64());
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[test]
#[ignore = "needs a GPU or the emulator"]
fn two_steps_follow_the_cpu() -> Result<(), Error> {
    let ((mut network, _), mut workspace) = (schedule::start(), Workspace::ZERO);
    let mut scratch = vec![0; network::TRAINING_SCRATCH_LEN];
    let mut trainer = Trainer::new(Cuda::new(0)?, &network)?;
    for digit in [0, 1, 2].map(data::training) {
        let cpu = &mut stridewise::Cpu::new(&mut scratch);
        network.train(cpu, &mut workspace, &digit.image, digit.label, 0.03)?;
        let scores = trainer.scores(&digit.image)?;
        assert!(scores.iter().zip(workspace.values.scores).all(|(a, b)| (a - b).abs() < 1e-4));
        trainer.train(&digit, 0.03)?;
    }
    Ok(())
}
