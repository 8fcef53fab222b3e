"""The speed-ups as an SVG bar chart. The scale is logarithmic, so bars start at 1x and a loss points left."""

import math
from dataclasses import dataclass
from html import escape

from report import number
from results import Race, Record

WIDTH, MARGIN = 880, 20
PEER_X, PLOT_LEFT, PLOT_RIGHT = 130, 400, 810
TOP, ROW, BAR, GAP = 84, 24, 14, 10
INK, FAINT, GRID = "#1f2328", "#59636e", "#e1e4e8"
MET, MISSED, NO_TARGET = "#2a78b8", "#d9730d", "#a9b4bf"


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    def x(self, ratio: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * math.log(ratio / self.low) / math.log(self.high / self.low)

    def ticks(self) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        steps = (1, 2, 5) if self.high / self.low < 5000 else (1,)
        return [tick for power in powers for step in steps if self.low <= (tick := step * 10.0**power) <= self.high]


def svg(records: dict[str, Record]) -> str:
    groups = {name: record.result.races for name, record in records.items() if record.result and record.result.races}
    ratios = [ratio for races in groups.values() for race in races for ratio in (race.speed_up, race.target or 1)]
    scale = Scale(min([1, *ratios]) / 1.1, max([2, *ratios]) * 1.1)

    rows, y = [], TOP
    for name, races in groups.items():
        rows.append(_text(MARGIN, y + ROW / 2, name, 'font-weight="600"'))
        for race in races:
            rows += _row(race, y + ROW / 2, scale)
            y += ROW
        y += GAP

    title = "How many times faster Alluvium is than each peer"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 36}" viewBox="0 0 {WIDTH} {y + 36}" '
            f'role="img" font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="{INK}">',
            f"<title>{title}</title>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            _text(MARGIN, 26, title, 'font-size="17" font-weight="600"'),
            *_legend(54),
            *_axis(scale, y),
            *rows,
            "</svg>\n",
        ]
    )


def _row(race: Race, y: float, scale: Scale) -> list[str]:
    left, right = sorted([scale.x(1), scale.x(race.speed_up)])
    colour = NO_TARGET if race.target is None else MISSED if race.misses else MET
    return [
        _text(PEER_X, y, race.peer, f'fill="{FAINT}"'),
        _bar(left, y, max(right - left, 1), colour),
        *([] if race.target is None else [_mark(scale.x(race.target), y)]),
        _text(WIDTH - MARGIN, y, f"{number(race.speed_up)}x", 'text-anchor="end" font-weight="600"'),
    ]


def _axis(scale: Scale, bottom: float) -> list[str]:
    parts = []
    for tick in scale.ticks():
        x, colour = scale.x(tick), FAINT if tick == 1 else GRID
        parts.append(f'<path d="M{x:.1f} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(x, bottom + 14, f"{tick:g}x", f'text-anchor="middle" font-size="12" fill="{FAINT}"'))
    return parts


def _legend(y: float) -> list[str]:
    parts, style = [], f'font-size="12" fill="{FAINT}"'
    for x, colour, label in [(0, MET, "target met"), (110, MISSED, "target missed"), (240, NO_TARGET, "no target")]:
        parts += [_bar(MARGIN + x, y, BAR, colour), _text(MARGIN + x + 20, y, label, style)]
    parts += [_mark(MARGIN + 350, y), _text(MARGIN + 360, y, "target", style)]
    return [*parts, _text(WIDTH - MARGIN, y, "logarithmic scale", f'text-anchor="end" {style}')]


def _bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y - BAR / 2:g}" width="{width:.1f}" height="{BAR}" fill="{colour}"/>'


def _mark(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 10:g}v20" stroke="{INK}" stroke-width="2"/>'


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.1f}" y="{y + 4.5:g}" {style}>{escape(text)}</text>'
