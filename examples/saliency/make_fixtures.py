"""Writes the tests' photos, as Pillow saves them, and PyTorch's answers, from cat.jpg."""

from pathlib import Path

import numpy as np
from compare import explain, load_model, prepare
from PIL import ExifTags, Image, ImageOps
from safetensors.torch import save_file

HERE = Path(__file__).parent
FIXTURES = HERE / "tests" / "fixtures"
# Every so many elements of an image's tensors are kept.
STEP = 61
# So high that little is lost, even in so small a photo.
QUALITY = 99


def write_forms(cat: Image.Image) -> None:
    plain = cat.resize((60, 40))
    grey = plain.convert("L")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = plain.transpose(Image.Transpose.ROTATE_90)
    for name in ("plain.png", "plain.webp", "plain.jpg"):
        plain.save(FIXTURES / name, quality=QUALITY)
    for name in ("rotated.jpg", "rotated.webp"):
        sideways.save(FIXTURES / name, quality=QUALITY, exif=exif)
    plain.save(FIXTURES / "progressive.jpg", quality=QUALITY, progressive=True)
    plain.convert("CMYK").save(FIXTURES / "cmyk.jpg", quality=QUALITY)
    plain.quantize().save(FIXTURES / "palette.png")
    grey.save(FIXTURES / "grey.png")
    grey.save(FIXTURES / "grey.jpg", quality=QUALITY)
    Image.fromarray(np.asarray(grey, np.uint16) * 257).save(FIXTURES / "grey16.png")


def write_answers(photos: list[Path]) -> None:
    model, answers = load_model(), {}
    for photo in photos:
        image = prepare(model, photo)
        logits, gradient, _ = explain(model, image)
        answers[f"{photo.name}/logits"] = logits
        for name, tensor in {"input": image, "gradient": gradient}.items():
            answers[f"{photo.name}/{name}"] = tensor.permute(0, 2, 3, 1).flatten()[::STEP].contiguous()
    save_file(answers, FIXTURES / "pytorch.safetensors")


if __name__ == "__main__":
    cat = Image.open(HERE / "cat.jpg")
    write_forms(cat)
    # Small and upright, so that it is enlarged, and with plain areas, where the max pool has ties.
    ImageOps.pad(cat, (70, 113), color="white", centering=(0.5, 0.3)).save(FIXTURES / "framed.png")
    write_answers([HERE / "cat.jpg", FIXTURES / "framed.png"])
