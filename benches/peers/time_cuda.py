"""Times a list of layers on a GPU in PyTorch with cuDNN, and compares the crate's times with them.

Usage: python benches/peers/time_cuda.py LAYERS OURS.tsv [--peer PEER.tsv]

    cargo bench --bench cuda --features cuda,half | python benches/peers/time_cuda.py benches/host.jsonl -

Prints `id, batch, precision, pass, our microseconds, the peer's, speed-up`, and then the geometric mean of each
family. --peer takes the peer's times from an earlier output, which spares the GPU while kernels are tuned.

Both sides are timed alike: CUDA events around replays of a graph of 20 calls. Every doubt is settled for the
peer. cuDNN tries its algorithms, the repeatable ones or not; it runs in whichever layout is faster; and it adds no
bias. `f32` is without TF32. PyTorch has no `i8` convolution or pool on a GPU, so `f16` stands in. Reflection stands
in for symmetric padding, and a layer that pads more than three axes is left out.
"""

import argparse
import json
import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

Spec = dict[str, Any]
Passes = Iterator[tuple[str, Callable[[], object]]]

CALLS, REPLAYS = 20, 5
aten = torch.ops.aten


def microseconds(call: Callable[[], object]) -> float:
    """The quickest replay, for each call in it."""
    call()
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(CALLS):
        call()
    graph.capture_end()
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    return min(start.elapsed_time(end) for start, end in zip(marks, marks[1:], strict=False)) * 1e3 / CALLS


def values(shape: list[int], dtype: torch.dtype, memory: torch.memory_format = torch.contiguous_format) -> torch.Tensor:
    return (2 * torch.rand(shape, device="cuda") - 1).to(dtype).contiguous(memory_format=memory)


def pad(spec: Spec, batch: int) -> Passes:
    padded = [
        (size, pair) for size, pair in zip([batch, *spec["input"][1:]], spec["padding"], strict=True) if any(pair)
    ]
    if len(padded) > 3:
        return
    sizes, amounts = [size for size, _ in padded], [amount for _, pair in reversed(padded) for amount in pair]
    planes = math.prod(spec["input"][1:]) // math.prod(sizes)
    x = values([batch, planes, *sizes], torch.int8 if spec["dtype"] == "i8" else torch.float32)
    forward, backward = (getattr(aten, f"reflection_pad{len(padded)}d{end}") for end in ("", "_backward"))
    y = forward(x, amounts)
    yield "forward", lambda: forward(x, amounts)
    yield "grad_input", lambda: backward(y, x, amounts)


def windowed(spec: Spec, batch: int, dtype: torch.dtype, channels_last: bool) -> Passes:
    layout = spec["input_layout"]
    axes = sorted(label for label in layout if label.isdigit())
    lift = [1] * (len(axes) == 1)

    def spatial(entries: list[int], letters: str) -> list[int]:
        return lift + [entries[letters.index(axis)] for axis in axes]

    rank, channels = len(lift + axes), spec["input"][layout.index("f")]
    memory = {2: torch.channels_last, 3: torch.channels_last_3d}[rank] if channels_last else torch.contiguous_format
    x = values([batch, channels, *spatial(spec["input"], layout)], dtype, memory)
    if "filter" in spec:
        window = spatial(spec["filter"], spec["filter_layout"])
        stride, dilation = lift + spec["stride"], lift + spec["dilation"]
    else:
        window, stride, dilation = spatial(spec["window"], layout), spatial(spec["stride"], layout), [1] * rank
    padding = [
        (size - 1) * step // 2 * (spec["padding"] == "same") for size, step in zip(window, dilation, strict=True)
    ]

    if spec["op"] == "max_pool":
        forward, backward = (getattr(aten, f"max_pool{rank}d_with_indices{end}") for end in ("", "_backward"))
        geometry = window, stride, padding, dilation, False
        y, index = forward(x, *geometry)
        yield "forward", lambda: forward(x, *geometry)
        yield "argmax", lambda: forward(x, *geometry)
        yield "grad_with_argmax", lambda: backward(y, x, *geometry, index)
        yield "grad_input", lambda: backward(y, x, *geometry, forward(x, *geometry)[1])
        yield "grad_grad", lambda: x.flatten(2).gather(2, forward(x, *geometry)[1].flatten(2))
    elif spec["op"] == "avg_pool":
        forward, backward = (getattr(aten, f"avg_pool{rank}d{end}") for end in ("", "_backward"))
        geometry = window, stride, padding, False, False, None
        y = forward(x, *geometry)
        yield "forward", lambda: forward(x, *geometry)
        yield "grad_input", lambda: backward(y, x, *geometry)
        if math.prod(y.shape[2:]) == 1:
            yield "forward", lambda: x.mean(list(range(2, 2 + rank)))
    else:
        transposed, groups = spec["op"] == "conv_transpose", spec["groups"]
        features = spec["filter"][spec["filter_layout"].index("o")], channels // groups
        w = values([*features[:: -1 if transposed else 1], *window], dtype, memory)
        geometry = stride, padding, dilation, transposed, [0] * rank, groups
        y = aten.convolution(x, w, None, *geometry)
        yield "forward", lambda: aten.convolution(x, w, None, *geometry)
        yield "grad_input", lambda: aten.convolution_backward(y, x, w, None, *geometry, [True, False, False])
        yield "grad_filter", lambda: aten.convolution_backward(y, x, w, None, *geometry, [False, True, False])


def time_peer(spec: Spec, batch: int, precision: str, wanted: str) -> float:
    """The quickest of the peer's ways to make a pass, or infinity if it has none."""
    torch.backends.cudnn.allow_tf32 = precision == "tf32"
    dtype = torch.float32 if precision in ("f32", "tf32") else torch.float16
    ways = [pad(spec, batch)] if spec["op"] == "pad" else [windowed(spec, batch, dtype, last) for last in (False, True)]
    return min((microseconds(call) for way in ways for name, call in way if name == wanted), default=math.inf)


def rows(text: str) -> dict[tuple[str, ...], list[str]]:
    fields = (line.split("\t") for line in text.splitlines() if not line.startswith("family\t"))
    return {tuple(row[:4]): row[4:] for row in fields}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("layers", type=Path)
    parser.add_argument("ours", type=argparse.FileType(), help="the benchmark's output, or - to read it from a pipe")
    parser.add_argument("--peer", type=Path, help="an earlier output of this script")
    arguments = parser.parse_args()
    specs = {spec["id"]: spec for spec in map(json.loads, arguments.layers.read_text().splitlines())}
    ours, earlier = rows(arguments.ours.read()), rows(arguments.peer.read_text()) if arguments.peer else {}
    if not arguments.peer:
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_stream(torch.cuda.Stream())
        print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}", file=sys.stderr)

    ratios = defaultdict(list)
    for key, (time, *_) in sorted(ours.items()):
        name, batch, precision, step = key
        peer = float(earlier[key][1]) if arguments.peer else time_peer(specs[name], int(batch), precision, step)
        print(*key, time, f"{peer:.2f}", f"{peer / float(time):.2f}x", sep="\t", flush=True)
        if math.isfinite(peer):
            ratios[specs[name]["family"], precision, batch].append(peer / float(time))
    for key, found in sorted(ratios.items()):
        mean = statistics.geometric_mean(found)
        print("family", *key, f"{len(found)} passes", f"mean {mean:.2f}x", f"worst {min(found):.2f}x", sep="\t")


if __name__ == "__main__":
    main()
