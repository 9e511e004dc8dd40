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
_AT_ONCE = 64  # So many curves are tested together. More would save calls, but waste work after a clear one.
_BATCHES = [_BOWS[:1], *(_BOWS[first : first + _AT_ONCE] for first in range(1, len(_BOWS), _AT_ONCE))]
"""The bows in the groups that are tested together. The straight line goes alone, to spare the rest if it is clear."""
_CURVE_STRETCH = 1.5  # A curve gets points for this many times the distance of its ends, since a bow makes it longer.


class EdgeLayout:
    """Finds paths among nodes that stand in rows, one to a ``slot`` of that (width, height)."""

    def __init__(
        self,
        places: Mapping[Hashable, tuple[float, float]],
        boxes: Mapping[Hashable, tuple[float, float]],
        slot: Floats,
    ) -> None:
        self._numbers = {node: k for k, node in enumerate(places)}
        self._slot = slot
        self._places = np.array(list(places.values())).reshape(-1, 2)
        self._half_sizes = np.array([boxes[node] for node in places]).reshape(-1, 2) + _CLEARANCE
        self._far_corner = self._places.max(axis=0, initial=0.0) + slot / 2

    def path(self, a: Hashable, b: Hashable) -> Floats:
        """The points of the straightest curve that is clear, or else of a line that winds between the rows."""
        ends = [self._numbers[a], self._numbers[b]]
        start, end = self._places[ends]
        n_points = 3 + int(_CURVE_STRETCH * np.linalg.norm(end - start) / _STEP)
        t = np.linspace(0, 1, n_points)[:, None]
        straight = start + t * (end - start)
        sideways = (end - start)[::-1] * (1, -1)
        for batch in _BATCHES:
            bows = np.array(batch)[:, None, None]
            offsets = 3 * t * (1 - t) * ((1 - t) * bows[..., 0] + t * bows[..., 1])  # A cubic Bézier's middle terms.
            curves = straight + offsets * sideways
            is_clear = self._are_clear(curves, ends)
            if is_clear.any():
                return np.asarray(curves[is_clear.argmax()])
        return self._with_corners_cut(self._winding_corners(start, end), ends)

    def _are_clear(self, lines: Floats, ends: list[int]) -> Mask:
        """For lines shaped (lines, points, 2), which stay in the picture and out of all boxes but those of the ends."""
        low = lines.min(axis=(0, 1))
        high = lines.max(axis=(0, 1))
        near = ((self._places + self._half_sizes > low) & (self._places - self._half_sizes < high)).all(axis=1)
        near[ends] = False
        within_width = np.abs(lines[..., 0, None] - self._places[near, 0]) < self._half_sizes[near, 0]
        within_height = np.abs(lines[..., 1, None] - self._places[near, 1]) < self._half_sizes[near, 1]
        hits_box = (within_width & within_height).any(axis=(1, 2))
        in_picture = ((lines >= 0) & (lines <= self._far_corner)).all(axis=(1, 2))
        return np.asarray(in_picture & ~hits_box)

    def _winding_corners(self, start: Floats, end: Floats) -> list[Floats]:
        """The corners of a line that crosses each row in a gap near the straight line, and moves along between rows."""
        row_height = self._slot[1]
        next_row = row_height if end[1] >= start[1] else -row_height
        n_rows_apart = round(abs(end[1] - start[1]) / row_height)
        corners = [start, np.array([start[0], start[1] + next_row / 2])]
        for y in start[1] + next_row * np.arange(1, n_rows_apart):
            straight_x = start[0] + (end[0] - start[0]) * (y - start[1]) / (end[1] - start[1])
            x = self._nearest_gap(straight_x, y)
            corners += [np.array([x, y - next_row / 2]), np.array([x, y + next_row / 2])]
        last_y = corners[-1][1]
        return [*corners, np.array([end[0], last_y]), end]

    def _nearest_gap(self, x: float, y: float) -> float:
        """The place nearest to ``x`` at which a line can cross the row at ``y`` and touch no box."""
        in_row = np.abs(self._places[:, 1] - y) < self._slot[1] / 2
        centres = self._places[in_row, 0]
        half_widths = self._half_sizes[in_row, 0]
        candidates = np.array([x, *(centres - half_widths - _STEP), *(centres + half_widths + _STEP)])
        is_free = (np.abs(candidates[:, None] - centres) >= half_widths).all(axis=1)
        gaps = candidates[is_free]
        return float(gaps[np.abs(gaps - x).argmin()])

    def _with_corners_cut(self, corners: list[Floats], ends: list[int]) -> Floats:
        """The points of a line that goes from each corner straight to the last one that it can reach."""
        segments = []
        current = 0
        while current < len(corners) - 1:
            for later in range(len(corners) - 1, current, -1):
                n_points = 2 + int(np.linalg.norm(corners[later] - corners[current]) / _STEP)
                segment = np.linspace(corners[current], corners[later], n_points)
                if later == current + 1 or self._are_clear(segment[None], ends)[0]:
                    break
            segments.append(segment)
            current = later
        return np.vstack(segments)
