"""The ratios of a benchmark as an SVG bar chart, on a logarithmic scale."""
import math
from html import escape

LEFT, DECADE, ROW = 310, 130, 24
LOWEST = 0.3


def x_of(ratio):
    return round(LEFT + DECADE * math.log10(max(ratio, LOWEST) / LOWEST))


def draw(rows):
    """Each row is (what, ratio, target)."""
    height = ROW * (len(rows) + 2)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="840" height="{height}" '
             'font-family="sans-serif" font-size="13">',
             '<rect width="100%" height="100%" fill="white"/>',
             f'<text x="8" y="{height - 8}">Times better than Nomad; a tick is the target</text>']
    for step in (1, 10, 100, 1000):
        parts += [f'<path d="M{x_of(step)} {ROW}V{height - ROW}" stroke="#ccc"/>',
                  f'<text x="{x_of(step)}" y="16" text-anchor="middle">{step}x</text>']
    for number, (what, ratio, target) in enumerate(rows, 1):
        y, colour = number * ROW, "#2a7f62" if ratio >= target else "#c8553d"
        parts += [f'<text x="{LEFT - 8}" y="{y + 16}" text-anchor="end">{escape(what)}</text>',
                  f'<rect x="{LEFT}" y="{y + 4}" width="{x_of(ratio) - LEFT}" height="16" '
                  f'fill="{colour}"/>',
                  f'<path d="M{x_of(target)} {y + 1}v22" stroke="black" stroke-width="2"/>',
                  f'<text x="{x_of(max(ratio, target)) + 6}" y="{y + 16}">{ratio:.1f}</text>']
    return "\n".join([*parts, "</svg>\n"])
