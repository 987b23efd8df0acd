"""Checks the kernels that an emulated run has left in a folder.

Usage: python tests/cuda/check_kernels.py KERNELS [--all] LIBNVRTC...

It fails unless the run reached every variant. Then each NVRTC compiles kernels for a Xavier and for an Orin:
enough of them to cover every variant, or with --all each one.
"""

import argparse
import ctypes
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path

FLOATS = ["f32", "f64", "f16", "bf16"]
CONVOLVED, POOLED = [*FLOATS, "i8", "i16"], [*FLOATS, "i8", "u8", "i16", "i32"]


def either(entry: str, *names: str) -> set[str]:
    return {f"{entry} {name}={value}" for name in names for value in ("true", "false")}


def typed(entry: str, types: list[str]) -> set[str]:
    return {f"{entry} {name}" for name in types}


OPERANDS = ["x wide", "x k_major", "x k_fastest", "w wide", "w k_major", "w k_fastest"]
REQUIRED = set().union(
    typed("gemm TENSOR_CORES=false", CONVOLVED),
    typed("gemm TENSOR_CORES=true", ["f32", "f16", "bf16", "i8"]),
    either("gemm", "ASYNC", "ALIGNED", "ROWS_INNER", "SPLITS>1", "SLICES>1", "Y_WIDTH>1", "phases", *OPERANDS),
    {f"gemm TENSOR_CORES=true {name} {side} k_major=false" for name in ("f32", "f16") for side in "xw"},
    typed("depthwise", CONVOLVED),
    either("depthwise", "STAGED", "UNWEIGHTED", "SPLITS>1", "SLICES>1", "WIDTH>1", "W_WIDTH>1", "Y_WIDTH>1"),
    either("depthwise", "INNER outputs", "INNER taps", "OUTER outputs", "phases", "64 bits"),
    typed("combine", ["f32", "i8"]),
    typed("check_sums", ["i8", "i16"]),
    typed("max_pool", POOLED) | either("max_pool", "SAVED", "LANES>1", "REPEAT>1", "TEAM>1"),
    typed("avg_pool", POOLED) | either("avg_pool", "COUNTS_PADDING", "LANES>1", "TEAM>1", "64 bits"),
    either("max_pool_grad", "SAVED", "NOTED", "LANES>1", "GRAD_REPEAT>1") | either("max_pool_grad_grad", "SAVED"),
    {f"{entry} MODE={mode}" for entry in ("pad", "pad_grad") for mode in range(5)},
    either("pad", "LANES>1", "REPEAT>1") | either("pad_grad", "LANES>1", "REPEAT>1"),
    typed("axpby", FLOATS) | typed("clamp_grad", FLOATS),
    {"avg_pool_grad", "check_argmax", "note_winners", "write_scales"},
)


def variants(source: str) -> set[str]:
    """What the constants of a source select, alone and in the combinations that `REQUIRED` lists."""
    facts = {name: value == "true" for name, value in re.findall(r"constexpr bool (\w+) = (true|false);", source)}
    facts |= {f"{name}>1": int(value) > 1 for name, value in re.findall(r"constexpr int (\w+) = (\d+);", source)}
    for side, width, fastest, major in re.findall(r"COPY_(\w) = \{(\d+), \d+, \d+, (\w+), (\w+)\}", source):
        flags = {"wide": width != "1", "k_fastest": fastest == "true", "k_major": major == "true"}
        facts |= {f"{side.lower()} {name}": value for name, value in flags.items()}
    for side, outputs, taps in re.findall(r"Side (\w+) = \{-?\d+, (\d+), (\d+)", source):
        facts |= {f"{side} outputs": outputs != "1", f"{side} taps": taps != "1"}
    facts["64 bits"] = "typedef u64 Index;" in source
    phases, windows = (re.search(rf"{name}\[\] = \{{(.*?)\n\}};", source, re.S) for name in ("PHASES", "WINDOWS"))
    facts["phases"] = bool(phases and windows) and phases[1].count("\n") > windows[1].count("\n")

    alone = {f"{name}={str(value).lower()}" for name, value in facts.items()}
    alone |= {f"MODE={mode}" for mode in re.findall(r"constexpr int MODE = (\d)", source)}
    for element in re.findall(r"typedef (\w+) T;", source):
        cores = f"TENSOR_CORES={str(facts.get('TENSOR_CORES')).lower()} {element}"
        alone |= {element, cores} | {f"{cores} {fact}" for fact in alone}
    entries = re.findall(r"(\w+)_kernel\(", source)
    return REQUIRED & {*entries, *(f"{entry} {fact}" for entry in entries for fact in alone)}


def compile_errors(nvrtc: ctypes.CDLL, capability: int, path: Path) -> str:
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = [f"--gpu-architecture=sm_{capability}".encode(), b"--std=c++17", b"--fmad=false", b"-default-device"]
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), path.read_bytes(), bytes(path), 0, None, None)
    failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"{path} for sm_{capability}:\n{log.value.decode()}" if failed else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kernels", type=Path)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("libraries", nargs="+", type=Path)
    arguments = parser.parse_args()
    reached = {path: variants(path.read_text()) for path in sorted(arguments.kernels.glob("*.cu"))}
    if missing := REQUIRED.difference(*reached.values()):
        sys.exit("not reached:\n" + "\n".join(sorted(missing)))
    print(f"{len(reached)} kernels reached all {len(REQUIRED)} variants")

    for capability in (72, 87):
        # A Xavier is never given the kernels that copy asynchronously.
        usable = {path: found for path, found in reached.items() if capability > 80 or "gemm ASYNC=true" not in found}
        chosen, left = list(usable) if arguments.all else [], set().union(*usable.values())
        while left and not arguments.all:
            chosen.append(max(usable, key=lambda path, left=left: len(reached[path] & left)))
            left -= reached[chosen[-1]]
        for library in arguments.libraries:
            ctypes.CDLL(min(library.parent.glob("libnvrtc-builtins.so.*")))
            nvrtc = ctypes.CDLL(library)
            with ThreadPoolExecutor(cpu_count()) as threads:
                logs = list(threads.map(compile_errors, [nvrtc] * len(chosen), [capability] * len(chosen), chosen))
            if any(logs):
                sys.exit(next(filter(None, logs)))
            print(f"{library.name} compiled {len(chosen)} kernels for sm_{capability}")


if __name__ == "__main__":
    main()
