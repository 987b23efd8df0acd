//! Runs the program as a user does. The first run downloads the model.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::thread;

use image::{Rgb, RgbImage, Rgba, RgbaImage};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use tempfile::TempDir;

/// As in `make_fixtures.py`.
const STEP: usize = 61;

type Tensors = BTreeMap<String, Vec<f32>>;

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn fixture(name: &str) -> PathBuf {
    source("tests/fixtures").join(name)
}

fn read_tensors(path: &Path) -> Tensors {
    let bytes = fs::read(path).unwrap();
    let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    tensors.map(|(name, view)| (name, bytemuck::pod_collect_to_vec(view.data()))).collect()
}

/// A folder to run the program in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        static DOWNLOAD: Once = Once::new();
        let new = || Self(TempDir::new().unwrap());
        DOWNLOAD.call_once(|| drop(new().run(&source("cat.jpg"), &[])));
        new()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, photo: &Path, options: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_saliency"));
        command.current_dir(&self.0).arg(photo).args(["--tensors", "tensors"]).args(options);
        command
    }

    /// What the program prints, and its tensors.
    fn run(&self, photo: &Path, options: &[&str]) -> (String, Tensors) {
        let output = self.command(photo, options).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        (String::from_utf8(output.stdout).unwrap(), read_tensors(&self.path("tensors")))
    }

    fn input(&self, photo: &Path) -> Vec<f32> {
        self.run(photo, &[]).1.remove("input").unwrap()
    }

    #[track_caller]
    fn assert_refuses(&self, command: &mut Command, cause: &str) {
        let output = command.output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && message.contains(cause),
            "{message}"
        );
        assert!(!self.path("saliency.png").exists() && !self.path("tensors").exists());
    }
}

/// The length of the difference, over that of `expected`.
fn distance<'a>(got: impl IntoIterator<Item = &'a f32>, expected: &[f32]) -> f32 {
    let got: Vec<_> = got.into_iter().collect();
    assert_eq!(got.len(), expected.len());
    let difference: f32 = got.iter().zip(expected).map(|(&a, b)| (a - b).powi(2)).sum();
    (difference / expected.iter().map(|b| b * b).sum::<f32>()).sqrt()
}

#[test]
fn results_are_pytorchs() {
    let (desk, answers) = (Desk::new(), read_tensors(&fixture("pytorch.safetensors")));
    for photo in [source("cat.jpg"), fixture("framed.png")] {
        let (name, ours) = (photo.file_name().unwrap().display(), desk.run(&photo, &[]).1);
        // A ReLU whose input rounds to the other side of 0 moves the gradient by up to about 2%.
        for (tensor, step, most) in
            [("input", STEP, 0.0), ("logits", 1, 1e-5), ("gradient", STEP, 0.03)]
        {
            let distance =
                distance(ours[tensor].iter().step_by(step), &answers[&format!("{name}/{tensor}")]);
            assert!(distance <= most, "{name}: the {tensor} is off by {distance}");
        }
    }
}

#[test]
fn it_names_the_classes_and_draws_the_gradient() {
    let desk = Desk::new();
    let (printed, tensors) = desk.run(&source("cat.jpg"), &[]);
    let lines: Vec<_> = printed.lines().collect();
    assert!(lines[0].ends_with("%  285  Egyptian cat") && lines[1].ends_with("%  281  tabby"));
    assert_eq!(lines[5..], ["saliency.png shows what mattered for: Egyptian cat"]);

    let picture = image::open(desk.path("saliency.png")).unwrap().into_rgb8();
    assert_eq!(picture.dimensions(), (448, 224));
    let steepest = (0..).zip(&tensors["gradient"]).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    let pixel = steepest.unwrap().0 / 3;
    assert_eq!(picture[(224 + pixel % 224, pixel / 224)], Rgb([255; 3]));

    let (printed, other) = desk.run(&source("cat.jpg"), &["--class", "954"]);
    assert!(printed.ends_with("for: banana\n"));
    assert!(distance(&other["gradient"], &tensors["gradient"]) > 0.5);
}

#[test]
fn threads_and_repeats_change_no_bit() {
    let run = |options: &[&str]| Desk::new().run(&source("cat.jpg"), options).1;
    assert!(run(&["--threads", "1"]) == run(&["--threads", "3", "--time", "2"]));
}

#[test]
fn a_photo_looks_the_same_however_it_was_saved() {
    let desk = Desk::new();
    // Viewers go by the contents, and not by the name.
    fs::copy(fixture("plain.webp"), desk.path("misnamed.jpg")).unwrap();
    let colour =
        "plain.jpg plain.webp rotated.jpg rotated.webp progressive.jpg cmyk.jpg palette.png";
    let colour = colour.split(' ').map(fixture).chain([desk.path("misnamed.jpg")]).collect();
    let grey = vec![fixture("grey.jpg"), fixture("grey16.png")];
    for (original, photos) in [("plain.png", colour), ("grey.png", grey)] {
        let expected = desk.input(&fixture(original));
        for photo in photos {
            let distance = distance(&desk.input(&photo), &expected);
            assert!(distance < 0.1, "{} is off by {distance}", photo.display());
        }
    }
}

#[test]
fn transparency_is_on_white_and_any_size_will_do() {
    let desk = Desk::new();
    RgbImage::from_pixel(1, 1, Rgb([255, 127, 127])).save(desk.path("pink.png")).unwrap();
    let pink = desk.input(&desk.path("pink.png"));
    for (width, height) in [(300, 200), (1, 100_000), (100_000, 2)] {
        let half_red = RgbaImage::from_pixel(width, height, Rgba([255, 0, 0, 128]));
        half_red.save(desk.path("red.png")).unwrap();
        assert!(desk.input(&desk.path("red.png")) == pink, "{width}×{height}");
    }
}

#[test]
fn bad_photos_and_options_are_refused() {
    let (desk, cat) = (Desk::new(), source("cat.jpg"));
    let refuses = |photo: &str, options: &[&str], cause| {
        desk.assert_refuses(&mut desk.command(Path::new(photo), options), cause);
    };
    let mut jpeg = fs::read(&cat).unwrap();
    fs::write(desk.path("cat.jpg"), &jpeg).unwrap();
    fs::write(desk.path("notes.txt"), "a cat").unwrap();
    fs::write(desk.path("cut.png"), &fs::read(fixture("plain.png")).unwrap()[..999]).unwrap();
    refuses("missing.jpg", &[], "cannot read missing.jpg");
    refuses("notes.txt", &[], "cannot read notes.txt");
    refuses("cut.png", &[], "cannot read cut.png");
    // This comment holds the marker that ends an image, as a thumbnail does.
    let cut = [&jpeg[..2], &[0xFF, 0xFE, 0, 4, 0xFF, 0xD9], &jpeg[2..jpeg.len() / 2]].concat();
    fs::write(desk.path("cut.jpg"), cut).unwrap();
    refuses("cut.jpg", &[], "the JPEG is cut short");
    refuses("cat.jpg", &["--class", "1000"], "1000 is not in 0..1000");
    refuses("cat.jpg", &["--output", "./cat.jpg"], "cannot write ./cat.jpg: it is the photo");
    refuses("cat.jpg", &["--output", "nowhere/map.png"], "cannot write nowhere/map.png");

    let frame = jpeg.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    jpeg[frame + 5..][..4].fill(0xF0);
    fs::write(desk.path("huge.jpg"), jpeg).unwrap();
    refuses("huge.jpg", &[], "but got 61680×61680");
}

#[test]
fn a_folder_must_hold_this_model() {
    let (desk, cat) = (Desk::new(), source("cat.jpg"));
    let cached = dirs::cache_dir().unwrap().join("stridewise/timm/resnet18.a1_in1k");
    let bytes = fs::read(cached.join("model.safetensors")).unwrap();
    let refuses = |cause| desk.assert_refuses(&mut desk.command(&cat, &["--model", "."]), cause);
    let write_with = |name: &str, values: &[f32]| {
        let mut tensors = BTreeMap::from_iter(SafeTensors::deserialize(&bytes).unwrap().tensors());
        let view = TensorView::new(Dtype::F32, vec![values.len()], bytemuck::cast_slice(values));
        tensors.insert(name.into(), view.unwrap());
        safetensors::serialize_to_file(tensors, None, &desk.path("model.safetensors")).unwrap();
    };
    refuses("cannot load ./model.safetensors");
    write_with("fc.bias", &[0.0; 10]);
    refuses("expected fc.bias to be F32 [1000], but got F32 [10]");
    write_with("layer1.2.bn1.bias", &[0.0; 64]);
    refuses("ResNet-18 has no tensor \"layer1.2.bn1.bias\"");
    write_with("bn1.running_var", &[-1.0; 64]);
    refuses("give logits that are not finite");

    write_with(
        "fc.bias",
        &std::array::from_fn::<_, 1000, _>(|class| 99.0 * f32::from(class == 999)),
    );
    assert!(desk.run(&cat, &["--model", "."]).0.starts_with("100.0%  999  toilet tissue"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_bad_download_is_not_kept() {
    let desk = Desk::new();
    for (response, cause) in [
        ("404 Not Found\r\ncontent-length: 0\r\n\r\n", "404"),
        ("200 OK\r\ncontent-length: 999\r\n\r\ncut short", "cannot download"),
        ("200 OK\r\ncontent-length: 14\r\n\r\nplease sign in", "header"),
    ] {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = desk.command(&source("cat.jpg"), &[]);
        command.env("HF_ENDPOINT", format!("http://{}", server.local_addr().unwrap()));
        thread::spawn(move || {
            let (mut client, _) = server.accept().unwrap();
            BufReader::new(&client).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(client, "HTTP/1.1 {response}").unwrap();
        });
        desk.assert_refuses(
            command.env("XDG_CACHE_HOME", desk.path("cache")).env("NO_PROXY", "*"),
            cause,
        );
        assert!(!desk.path("cache").exists());
    }
}
