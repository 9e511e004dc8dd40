"""Lines between nodes that pass through no other node. Lengths are in units of the font's size."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import product

import numpy as np

from pgm_discrim.support.arrays import Floats, Mask

_CLEARANCE = 0.45  # Between a line and the box of a node that it passes.
_STEP = 0.4  # Lines are tested at points this far apart, which is under the clearance.
_BOWS = sorted(
    product(np.linspace(-0.5, 0.5, 21).tolist(), repeat=2),
    key=lambda pair: (abs(pair[0]) + abs(pair[1]), abs(pair[0] - pair[1])),
)
"""How far a cubic curve's two control points may lie to the side, as shares of its length, the straightest first."""
_AT_ONCE = 64


class EdgeLayout:
    """Finds paths among nodes that stand in rows, one to a ``slot`` of that (width, height)."""

    def __init__(
        self,
        places: Mapping[Hashable, tuple[float, float]],
        boxes: Mapping[Hashable, tuple[float, float]],
        slot: Floats,
    ) -> None:
        self._numbers, self._slot = {node: k for k, node in enumerate(places)}, slot
        self._places = np.array(list(places.values())).reshape(-1, 2)
        self._halves = np.array([boxes[node] for node in places]).reshape(-1, 2) + _CLEARANCE
        self._far_corner = self._places.max(axis=0, initial=0.0) + slot / 2

    def path(self, a: Hashable, b: Hashable) -> Floats:
        """The points of the straightest curve that is clear, or else of a line that winds between the rows."""
        ends = [self._numbers[a], self._numbers[b]]
        start, end = self._places[ends]
        t = np.linspace(0, 1, 3 + int(1.5 * np.linalg.norm(end - start) / _STEP))[:, None]
        side = (end - start)[::-1] * (1, -1)
        for first in (0, *range(1, len(_BOWS), _AT_ONCE)):
            bows = np.array(_BOWS[first : first + (_AT_ONCE if first else 1)])[:, None, None]
            curves = start + t * (end - start) + 3 * t * (1 - t) * ((1 - t) * bows[..., 0] + t * bows[..., 1]) * side
            if (clear := self._clear(curves, ends)).any():
                return np.asarray(curves[clear.argmax()])
        return self._winding(start, end, ends)

    def _clear(self, lines: Floats, ends: list[int]) -> Mask:
        """For lines shaped (lines, points, 2), which stay in the picture and out of all boxes but those of the ends."""
        low, high = lines.min(axis=(0, 1)), lines.max(axis=(0, 1))
        near = ((self._places + self._halves > low) & (self._places - self._halves < high)).all(axis=1)
        near[ends] = False
        across, down = (np.abs(lines[..., k, None] - self._places[near, k]) < self._halves[near, k] for k in (0, 1))
        inside = ((lines >= 0) & (lines <= self._far_corner)).all(axis=(1, 2))
        return np.asarray(inside & ~(across & down).any(axis=(1, 2)))

    def _winding(self, start: Floats, end: Floats, ends: list[int]) -> Floats:
        """Cross each row in the gap nearest to the straight line, move along between rows, then cut the corners."""
        height, down = self._slot[1], 1.0 if end[1] >= start[1] else -1.0
        corners = [start, np.array([start[0], start[1] + down * height / 2])]
        for y in start[1] + down * height * np.arange(1, round(abs(end[1] - start[1]) / height)):
            row = np.abs(self._places[:, 1] - y) < height / 2
            wanted = start[0] + (end[0] - start[0]) * (y - start[1]) / (end[1] - start[1])
            xs, halves = self._places[row, 0], self._halves[row, 0]
            options = np.array([wanted, *(xs - halves - _STEP), *(xs + halves + _STEP)])
            options = options[(np.abs(options[:, None] - xs) >= halves).all(axis=1)]
            x = options[np.abs(options - wanted).argmin()]
            corners += [np.array([x, y - down * height / 2]), np.array([x, y + down * height / 2])]
        corners += [np.array([end[0], corners[-1][1]]), end]
        points, k = [], 0
        while k < len(corners) - 1:
            for later in range(len(corners) - 1, k, -1):
                line = np.linspace(
                    corners[k], corners[later], 2 + int(np.linalg.norm(corners[later] - corners[k]) / _STEP)
                )
                if later == k + 1 or self._clear(line[None], ends)[0]:
                    break
            points.append(line)
            k = later
        return np.vstack(points)
