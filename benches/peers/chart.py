"""Draws the output of `time_layers.py --against` as an SVG chart: a row a family, a dot a pass.

Usage: python chart.py LAYERS COMPARISON.tsv > chart.svg
"""

import argparse
import json
import math
import statistics
from collections import defaultdict
from html import escape
from pathlib import Path

LEFT, WIDTH, ROW, TOP = 130, 520, 28, 34
TICKS = [0.5, 1, 2, 4, 8, 16, 32]


def speed_ups(layers: Path, comparison: Path) -> dict[str, list[float]]:
    specs = map(json.loads, layers.read_text().splitlines())
    family = {spec["id"]: spec["family"] for spec in specs}
    ratios = defaultdict(list)
    for fields in (line.split("\t") for line in comparison.read_text().splitlines()):
        if fields[0] in family:
            ratios[family[fields[0]]].append(float(fields[-1].removesuffix("x")))
    return ratios


def across(ratio: float) -> float:
    """Where a ratio lies on the logarithmic axis. One beyond it stays at the end."""
    share = math.log(max(ratio, TICKS[0]) / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return round(LEFT + WIDTH * min(share, 1), 1)


def text(x: float, y: float, words: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(ratios: dict[str, list[float]], title: str) -> str:
    bottom = TOP + ROW * len(ratios)
    parts = ['<rect width="100%" height="100%" fill="white"/>', text(LEFT, 20, title, "start")]
    for tick in TICKS:
        parts.append(f'<path d="M{across(tick)} {TOP}V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(text(across(tick), bottom + 16, f"{tick}x" + "+" * (tick == TICKS[-1]), "middle"))
    for row, (family, values) in enumerate(ratios.items()):
        y, mean = TOP + ROW * row + ROW // 2, statistics.geometric_mean(values)
        parts.append(text(LEFT - 10, y + 4, family, "end"))
        parts += (f'<circle cx="{across(value)}" cy="{y}" r="4" fill="#2a6fb0" opacity=".5"/>' for value in values)
        parts.append(f'<path d="M{across(mean)} {y - 10}v20" stroke="#c33" stroke-width="3"/>')
        parts.append(text(LEFT + WIDTH + 60, y + 4, f"{mean:.2f}x", "end"))
    size = f'width="{LEFT + WIDTH + 70}" height="{bottom + 26}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("layers", type=Path)
    parser.add_argument("comparison", type=Path)
    arguments = parser.parse_args()
    title = "Speed-up over the fastest peer: each pass, and the geometric mean"
    print(chart(speed_ups(arguments.layers, arguments.comparison), title))


if __name__ == "__main__":
    main()
