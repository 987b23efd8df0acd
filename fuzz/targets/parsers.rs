//! Every reader of a user's bytes or text: the `.tflite` importer, layouts, and the firmware's JSON.
#![no_main]

#[path = "../../targets/firmware/src/json.rs"]
mod json;

use libfuzzer_sys::fuzz_target;
use stridewise::{Conv, Layout};
use stridewise_import::Import;

use json::Json;

fuzz_target!(|bytes: &[u8]| {
    import(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        layout::<2>(text);
        layout::<4>(text);
        layout::<12>(text);
        walk(Json(text), 3);
    }
});

/// The last line of a file that ends in a newline is also the name of the tensor to stop at.
fn import(bytes: &[u8]) {
    let mut import = Import::from_bytes(bytes);
    if let Some(name) =
        bytes.strip_suffix(b"\n").and_then(|rest| rest.rsplit(|&b| b == b'\n').next())
    {
        import = import.stop_at(&String::from_utf8_lossy(name));
    }
    let text = import.module().map_or_else(|error| error.to_string(), |it| it.source().to_owned());
    // Names from the file reach a terminal or a compiler only as escaped text.
    assert!(!text.is_empty() && !text.contains(|c: char| c.is_control() && c != '\n'), "{text}");
}

/// A layout is accepted just if it has each role once, and then puts each where its letter is.
fn layout<const R: usize>(text: &str) {
    let find = |letters: &[u8]| text.bytes().position(|letter| letters.contains(&letter));
    let spatial: Option<Vec<_>> = (b'0'..).take(R - 2).map(|digit| find(&[digit])).collect();
    let layout = Layout::<R>::parse(text);
    let accepted = Conv::new([1; R], layout, [1; R], Layout::CHANNELS_LAST).geometry().is_ok();
    match (find(b"bo"), find(b"fi"), spatial) {
        (Some(batch), Some(feature), Some(spatial)) if text.len() == R => {
            assert!(accepted && layout == Layout::from_axes(batch, feature, &spatial));
        }
        _ => assert!(!accepted),
    }
}

/// Any text can be read without a panic, and a key that is listed can be found.
fn walk(json: Json, depth: usize) {
    assert!(json.scalars().all(|scalar| !scalar.is_empty()));
    for (key, value) in json.entries().take(if depth > 0 { 8 } else { 0 }) {
        assert!(key.contains('.') || json.get(key).is_some());
        walk(value, depth - 1);
    }
}
