"""The timed rows as an SVG dot plot on a logarithmic scale.

It has no background, and its colours show on both white and black. Shapes tell the contestants apart too.
"""

import math

from report import TIMED
from results import CONTESTANTS, Results

WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 760, 135, 730, 40, 32
INK = "#7d8590"
DISC = "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0"
# In the order of CONTESTANTS.
MARKS = (
    f'd="{DISC}" fill="#2f81f7"',
    f'd="{DISC}" fill="none" stroke="#2f81f7" stroke-width="1.8"',
    'd="M-4-4h8v8h-8z" fill="#d9730d"',
    'd="M0-5l5 9h-10z" fill="#1f9e78"',
    'd="M0-5.5l5.5 5.5-5.5 5.5-5.5-5.5z" fill="#c760b4"',
    f'd="M-4-4l8 8m0-8l-8 8" stroke="{INK}" stroke-width="2"',
)


def mark(shape: str, x: float, y: float) -> str:
    return f'<path transform="translate({x:.0f} {y:.0f})" {shape}/>'


def text(words: str, x: float, y: float, anchor: str) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{words}</text>'


def rule(path: str) -> str:
    return f'<path d="{path}" stroke="{INK}" stroke-opacity=".25"/>'


def svg(results: Results) -> str:
    powers = [math.log10(seconds) for row in TIMED for seconds in results.figures[row].values()]
    least, most = math.floor(min(powers)), math.ceil(max(powers))
    bottom = TOP + ROW_HEIGHT * len(TIMED)

    def across(power: float) -> float:
        return LEFT + (RIGHT - LEFT) * (power - least) / (most - least)

    parts = []
    x = 30
    for title, shape in zip(CONTESTANTS.values(), MARKS, strict=True):
        parts += [mark(shape, x, 16), text(title, x + 11, 16, "start")]
        x += 44 + 7 * len(title)
    for power in range(least, most + 1):
        label = f"{10.0**power:g} s" if power >= 0 else f"{10.0 ** (power + 3):g} ms"
        parts += [rule(f"M{across(power):.0f} {TOP}V{bottom}"), text(label, across(power), bottom + 14, "middle")]
    for index, (row, title) in enumerate(TIMED.items()):
        middle = TOP + ROW_HEIGHT * (index + 0.5)
        parts += [text(title, LEFT - 12, middle, "end"), rule(f"M{LEFT} {middle + ROW_HEIGHT / 2:.0f}H{RIGHT}")]
        # Each on a line of its own within the row, so that a tie hides nobody.
        for place, (name, shape) in enumerate(zip(CONTESTANTS, MARKS, strict=True)):
            parts.append(mark(shape, across(math.log10(results.figures[row][name])), middle - 8 + place * 3.2))
    parts.append(text("Time, on a logarithmic scale. Left is faster.", (LEFT + RIGHT) / 2, bottom + 36, "middle"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 50}" '
        f'viewBox="0 0 {WIDTH} {bottom + 50}" font-family="sans-serif" font-size="12" fill="{INK}">'
    )
    return "\n".join([head, *parts, "</svg>\n"])
