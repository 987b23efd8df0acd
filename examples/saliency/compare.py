"""Compares the saliency program with timm on PyTorch: its results on each photo, and its speed on the first."""

import argparse
import copy
import re
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor, nn


def load_model(folder: str | None = None) -> nn.Module:
    source = {"file": f"{folder}/model.safetensors"} if folder else None
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, pretrained_cfg_overlay=source)
    return model.eval().requires_grad_(False)


def prepare(model: nn.Module, photo: str | Path) -> Tensor:
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return transform(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"))[None]


def explain(model: nn.Module, image: Tensor) -> tuple[Tensor, Tensor, list[float]]:
    """The logits, the gradient of the largest, and the milliseconds of each pass, from host memory to host memory."""
    image = image.detach().requires_grad_()
    start = time.perf_counter()
    logits = model(image.to(model.fc.weight.device)).cpu()
    middle = time.perf_counter()
    (gradient,) = torch.autograd.grad(logits.max(), image)
    return logits.detach(), gradient, [1e3 * (middle - start), 1e3 * (time.perf_counter() - middle)]


def run(command: list[str], photo: str) -> tuple[str, dict[str, Tensor]]:
    with tempfile.TemporaryDirectory() as folder:
        command = [*command, photo, "--output", f"{folder}/png", "--tensors", f"{folder}/tensors"]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        tensors = load_file(f"{folder}/tensors")
    return printed, tensors | {name: tensors[name].permute(0, 3, 1, 2) for name in ("input", "gradient")}


def compare_results(model: nn.Module, command: list[str], photos: list[str]) -> None:
    """The largest differences in the input and the logits, and the gradient's over its length."""
    exact = copy.deepcopy(model).double()
    print(f"{'':24}{'input':>8}{'logits':>8}{'gradient':>10}{'PyTorch, from f64':>19}")
    for photo in photos:
        (_, ours), image = run(command, photo), prepare(model, photo)
        logits, gradient, _ = explain(model, image)
        print(
            f"{Path(photo).name:24}{(ours['input'] - image).abs().max():8.0e}"
            f"{(ours['logits'] - logits).abs().max():8.0e}"
            f"{(ours['gradient'] - gradient).norm() / gradient.norm():10.0e}"
            f"{(explain(exact, image.double())[1] - gradient).norm() / gradient.norm():19.0e}"
        )


def fold_batch_norms(model: nn.Module) -> nn.Module:
    model = copy.deepcopy(model)
    for parent in list(model.modules()):
        for (name, conv), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, next_name, nn.Identity())
    return model.requires_grad_(False)


def compare_speed(model: nn.Module, command: list[str], photo: str, runs: int) -> None:
    printed, _ = run([*command, "--time", str(runs)], photo)
    rows = {"stridewise": list(map(float, re.findall(r"([\d.]+) ms", printed)))}
    device = "cuda" if "--cuda" in command else "cpu"
    for name, peer, layout in [
        ("PyTorch", copy.deepcopy(model), torch.contiguous_format),
        ("PyTorch, folded", fold_batch_norms(model), torch.contiguous_format),
        ("PyTorch, folded, channels last", fold_batch_norms(model), torch.channels_last),
    ]:
        peer, image = peer.to(device, memory_format=layout), prepare(model, photo).to(memory_format=layout)
        rows[name] = list(map(min, zip(*(explain(peer, image)[2] for _ in range(runs)), strict=True)))
    print(f"\n{f'quickest of {runs}, ms':32}{'forward':>9}{'backward':>9}")
    for name, (forward, backward) in rows.items():
        print(f"{name:32}{forward:9.2f}{backward:9.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--model", help="a folder, as the program takes")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--cuda", action="store_true", help="run the program, and time PyTorch, on the GPU")
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()

    command = [options.program, "--cuda" if options.cuda else f"--threads={options.threads}"]
    command += ["--model", options.model] if options.model else []
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.allow_tf32 = False
    model = load_model(options.model)
    compare_results(model, command, options.photos)
    compare_speed(model, command, options.photos[0], options.runs)


if __name__ == "__main__":
    main()
