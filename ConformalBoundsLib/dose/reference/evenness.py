"""The tangents' intensities that give an even dose in the target, and no hot spot anywhere.

Each intensity is bilinear between nodes. A point's dose is taken as the open field's, times the
intensity on its ray; the engine then corrects that for scatter. The cost is convex and piecewise
quadratic, so its minimum moves smoothly with the image, and a few Newton steps find it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import linalg, sparse

from ConformalBoundsLib.dose.reference.fields import Field
from ConformalBoundsLib.volume import Array

NODES_ACROSS, NODES_ALONG = 13, 13
NODES = NODES_ACROSS * NODES_ALONG
# Doses are shares of the prescription. Each cost is for each cc, and the square of the excess.
COLD_BELOW, COLD_COST = 0.98, 20.0
WARM_ABOVE, WARM_COST = 1.035, 4.0
HOT_ABOVE, HOT_COST = 1.085, 6.0
TOO_HOT_ABOVE, TOO_HOT_COST = 1.11, 100.0
TISSUE_COST, MEAN_COST = 0.03, 1e5
SLOPE_COST, BALANCE_COST = 0.25, 0.025
NEWTON_STEPS = 4
HOT_SPOT_CC = 2.0


@dataclass(frozen=True, eq=False)
class Points:
    """Each stands for so many cc of the body, of the target, and of other tissue in the beams."""

    at_mm: Array
    body_cc: Array
    target_cc: Array
    tissue_cc: Array


@dataclass(frozen=True, eq=False)
class Nodes:
    """The lattice that carries one field's intensity. It is densest near the deep edge."""

    field: Field

    def weights(self, across_mm: Array, along_mm: Array) -> sparse.csr_array:
        """The matrix that takes the nodes' values to those at these places."""
        field, (low, high) = self.field, self.field.length_mm
        inner = field.inner_at_mm(along_mm)
        share = np.clip((across_mm - inner) / np.maximum(field.outer_mm - inner, 1), 0, 1)
        i, a = _cells(share * (1.5 - 0.5 * share), NODES_ACROSS)
        j, b = _cells((along_mm - low) / (high - low), NODES_ALONG)
        first = i * NODES_ALONG + j
        columns = first[:, None] + [0, 1, NODES_ALONG, NODES_ALONG + 1]
        values = np.column_stack([(1 - a) * (1 - b), (1 - a) * b, a * (1 - b), a * b])
        starts = np.arange(0, values.size + 1, 4)
        shape = len(first), NODES
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape)

    def at_points(self, points_mm: Array) -> sparse.csr_array:
        u, v, _ = self.field.pose.view(points_mm)
        return self.weights(self.field.sign * u, v)

    def intensity(self, values: Array) -> Callable[[Array, Array], Array]:
        return lambda across, along: np.reshape(
            self.weights(across.ravel(), along.ravel()) @ values, across.shape
        )


def hottest(dose: Array, volumes_cc: Array) -> float:
    """The least dose in the hot spot, from points that stand for these volumes."""
    order = np.argsort(-dose)
    return float(np.interp(HOT_SPOT_CC, volumes_cc[order].cumsum(), dose[order]))


def _cells(shares: Array, count: int) -> tuple[Array, Array]:
    position = np.clip(shares, 0, 1 - 1e-6) * (count - 1)
    return position.astype(int), position % 1


@njit(cache=True, nogil=True)
def _add_curvature(
    starts: Array, columns: Array, values: Array, weights: Array, out: Array
) -> None:
    """Add Aᵀ·diag(weights)·A for a sparse A, whose rows are short."""
    for row in range(len(weights)):
        for a in range(starts[row], starts[row + 1]):
            line, factor = out[columns[a]], weights[row] * values[a]
            for b in range(starts[row], starts[row + 1]):
                line[columns[b]] += factor * values[b]


class Evenness:
    """`open_doses` are each tangent's at the points, for an intensity of 1."""

    def __init__(self, nodes: Sequence[Nodes], points: Points, open_doses: Sequence[Array]) -> None:
        self._points = points
        parts = zip(nodes, open_doses, strict=True)
        self._matrix = sparse.hstack(
            [sparse.diags_array(dose) @ own.at_points(points.at_mm) for own, dose in parts], "csr"
        )
        across, along = np.eye(NODES_ACROSS), np.eye(NODES_ALONG)
        slopes = np.vstack(
            [np.kron(np.diff(across, axis=0), along), np.kron(across, np.diff(along, axis=0))]
        )
        one = np.eye(slopes.shape[1])
        balance = np.block([[one, -one], [-one, one]])
        self._prior = np.kron(np.eye(2), SLOPE_COST * slopes.T @ slopes) + BALANCE_COST * balance

    def dose(self, values: Array) -> Array:
        return np.asarray(self._matrix @ values.ravel())

    def improved(self, values: Array, dose: Array) -> Array:
        """Better values, of shape (2, nodes), from ones that really give this dose."""
        points, rest = self._points, dose - self.dose(values)
        # The plan is scaled by the target's mean in the end, so that mean must stay at 1.
        to_mean = self._matrix.T @ points.target_cc / points.target_cc.sum()
        lacking = 1 - np.average(rest, weights=points.target_cc)
        fixed = self._prior + MEAN_COST * np.outer(to_mean, to_mean)
        for _ in range(NEWTON_STEPS):
            now = self.dose(values) + rest
            aims = {
                1.0: points.target_cc + TISSUE_COST * points.tissue_cc,
                COLD_BELOW: COLD_COST * points.target_cc * (now < COLD_BELOW),
                WARM_ABOVE: WARM_COST * points.target_cc * (now > WARM_ABOVE),
                HOT_ABOVE: HOT_COST * points.body_cc * (now > HOT_ABOVE),
                TOO_HOT_ABOVE: TOO_HOT_COST * points.body_cc * (now > TOO_HOT_ABOVE),
            }
            weights = np.sum(list(aims.values()), axis=0)
            pull = sum(own * (aim - rest) for aim, own in aims.items())
            curvature, rows = fixed.copy(), self._matrix
            _add_curvature(rows.indptr, rows.indices, rows.data, weights, curvature)
            values = linalg.cho_solve(
                linalg.cho_factor(curvature.T, overwrite_a=True),
                self._matrix.T @ pull + MEAN_COST * lacking * to_mean,
            )
        return values.reshape(2, -1)
