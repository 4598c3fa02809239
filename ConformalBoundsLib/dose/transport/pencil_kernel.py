"""The pencil-beam kernel in water, after Nyholm et al. (Radiother Oncol 78:347, 2006).

    dose(r, d) = (A(d) e^(−a r) + B(d) e^(−b(d) r)) / r

The first term is primary dose and the second is scatter. The constants are that model's at each
TPR 20/10, as pydosert 1.5 evaluates them. The model's lengths are in centimetres.
"""

import numpy as np

from ConformalBoundsLib.volume import Array

DEEPEST_MM = 450.0  # beyond this the model's fit no longer holds
# TPR 20/10; A1 to A4 and a; then B1 to B5 and b1 to b5
_CONSTANTS = """
0.60 0.00502 -4.616 -0.0683 9.688e-05 7.574
     0.05908 -0.006094 -0.06981 9.616e-05 2.268 0.2449 -0.3518 -0.06987 0.0008581 0.7664
0.62 0.004867 -3.995 -0.06434 0.0001077 6.723
     0.05483 -0.005322 -0.06577 0.0001081 1.949 0.2331 -0.3155 -0.0631 0.0007365 0.8228
0.64 0.004699 -3.422 -0.06035 0.0001151 5.937
     0.04685 -0.005086 -0.0617 0.0001164 1.702 0.2247 -0.2875 -0.05715 0.0006231 0.8797
0.66 0.004514 -2.9 -0.05635 0.0001189 5.221
     0.0373 -0.005395 -0.05763 0.0001211 1.528 0.2184 -0.2682 -0.05152 0.0005146 0.9367
0.68 0.004315 -2.433 -0.05236 0.0001191 4.574
     0.02778 -0.006248 -0.05356 0.0001221 1.428 0.2132 -0.2574 -0.04602 0.0004123 0.9936
0.70 0.004103 -2.021 -0.04839 0.0001158 4
     0.01941 -0.007635 -0.04951 0.0001195 1.402 0.2087 -0.2553 -0.04076 0.000321 1.05
0.72 0.003877 -1.665 -0.04447 0.0001091 3.497
     0.01283 -0.009536 -0.04551 0.0001133 1.449 0.2049 -0.2617 -0.03606 0.0002466 1.106
0.74 0.003642 -1.365 -0.0406 9.909e-05 3.063
     0.008249 -0.01192 -0.04157 0.0001038 1.565 0.2034 -0.276 -0.03235 0.0001955 1.161
0.76 0.003397 -1.119 -0.03681 8.607e-05 2.698
     0.00546 -0.01476 -0.0377 9.108e-05 1.746 0.2071 -0.298 -0.03008 0.0001725 1.215
0.78 0.003145 -0.9251 -0.03312 7.029e-05 2.397
     0.003892 -0.018 -0.03393 7.553e-05 1.986 0.2207 -0.3268 -0.02969 0.0001793 1.268
0.80 0.002888 -0.7805 -0.02954 5.208e-05 2.156
     0.002631 -0.02158 -0.03028 5.744e-05 2.28 0.2511 -0.3619 -0.0315 0.0002131 1.319
"""


def cubic_spline(knots: Array, rows: Array, at: float) -> Array:
    """As `scipy.interpolate.CubicSpline`, whose import takes longer than a plan's dose."""
    x = (np.append(knots, at)[:, None] - knots[0]) / np.ptp(knots)
    basis = np.hstack([x ** np.arange(4), np.maximum(x - x[2:-3].T, 0) ** 3])
    return np.asarray(basis[-1] @ np.linalg.solve(basis[:-1], rows))


class PencilKernel:
    def __init__(self, tpr_20_10: float) -> None:
        table = np.array(_CONSTANTS.split(), float).reshape(-1, 16)
        own = cubic_spline(table[:, 0], table[:, 1:], tpr_20_10)
        self._size, rise, fall, curve, decay = own[:5]
        self._scatter, self._scatter_decay = own[5:10], own[10:]
        self.attenuation_per_mm, self.hardening_per_mm2 = float(-fall / 10), float(curve / 50)
        self.build_up_per_mm = float(-rise / 10)
        self.primary_decay_per_mm = float(decay / 10)

    def primary_weight(self, depth_mm: Array) -> Array:
        """A/a without its build-up: the primary dose under a broad beam, in equilibrium."""
        hardened = self.hardening_per_mm2 * np.minimum(depth_mm, DEEPEST_MM) ** 2 / 2
        return np.asarray(self._size * np.exp(hardened - self.attenuation_per_mm * depth_mm))

    def scatter_weight(self, depth_mm: Array) -> Array:
        """B/b: the scatter dose under an infinitely broad beam."""
        return _with_depth(depth_mm, *self._scatter)

    def scatter_decay_per_mm(self, depth_mm: Array) -> Array:
        return _with_depth(depth_mm, *self._scatter_decay) / 10


def _with_depth(
    depth_mm: Array, size: float, rise: float, fall: float, curve: float, start: float
) -> Array:
    d = np.minimum(depth_mm, DEEPEST_MM) / 10
    build_up = 1 - np.exp(rise * np.hypot(d, start))
    return np.asarray(size * build_up * np.exp(fall * d + curve * d**2))


def spectrum(decay_per_mm: float | Array, radians_per_mm: Array) -> Array:
    """The Fourier transform of e^(−decay · r)/r with unit integral, so no tail is ever cut off."""
    return np.asarray(decay_per_mm / np.hypot(decay_per_mm, radians_per_mm))
