"""The planner on every real CT and both sides: its plans, their steadiness and their cost.

Writes a gallery of isodose lines for each set of patients and side.
"""

import argparse
import time
from pathlib import Path

import numba
import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from threadpoolctl import threadpool_limits

from ConformalBoundsLib.dose.reference.planner import plan
from ConformalBoundsLib.filters import centre_mm
from ConformalBoundsLib.formats.images import read_image
from ConformalBoundsLib.metrics.histogram import histogram
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.pipeline.contour_and_plan import ContoursAndDose
from ConformalBoundsLib.workflow.pipeline.measure import assess
from ConformalBoundsLib.workflow.pipeline.patient_data import PatientData
from ConformalBoundsLib.workflow.pipeline.reconstruct import reconstruct_samples
from ConformalBoundsLib.workflow.pipeline.simulate import simulate_scan
from ConformalBoundsLib.workflow.protocol.presets import preset
from ConformalBoundsLib.workflow.protocol.settings import revised
from Testing.support import DATA

HALF_VOXEL_SHIFTS = [(0.5, 0.5, 0.5), (0.5, 0, 0), (0, 0.5, 0), (0, 0, 0.5)]
SIDES = ("right", "left")
COLUMNS = (
    *("V90%", "V95%", "V105%", "V107%", "D2%", "D2cc%", "breast"),
    *("V40%", "mean", "max", "Δ V40%", "Δ mean", "Δ max", "CPU s"),
)
LEGEND = (
    "The target's V90% to D2%; the body's D2cc; the other breast's mean in Gy; the treated lung's "
    "V40% (V20Gy at 50 Gy); the heart's mean and maximum in Gy; the largest changes under a shift"
)


def organ_doses(thorax, planned, settings):
    def of(share):
        return histogram("", Volume(share, thorax.grid), planned.dose_gy)

    lung, heart = getattr(thorax, f"{settings.side}_lung"), of(thorax.heart)
    lit = of(lung).share_receiving(0.4 * settings.prescription_gy) if lung.any() else 0
    return np.array([100 * lit, heart.mean_gy, heart.max_gy])


def figures_of(thoraxes, settings):
    start = time.process_time()
    thorax, planned = thoraxes[0], plan(thoraxes[0], settings)
    seconds, percent = time.process_time() - start, settings.prescription_gy / 100
    target, breast, body = (
        histogram("", share, planned.dose_gy)
        for share in (planned.target, planned.other_breast, Volume(thorax.body, thorax.grid))
    )
    organs = organ_doses(thorax, planned, settings)
    shifted = [organ_doses(own, plan(own, settings), settings) for own in thoraxes[1:]]
    return planned, [
        *(100 * target.share_receiving(level * percent) for level in (90, 95, 105, 107)),
        target.dose_to_hottest(0.02) / percent,
        body.dose_to_hottest(2 / (thorax.body.sum() * thorax.grid.voxel_cc)) / percent,
        breast.mean_gy,
        *organs,
        *np.abs(np.array(shifted or [organs]) - organs).max(axis=0),
        seconds,
    ]


def draw(panels, thorax, planned):
    """Across the middle of the target, and across the hottest point."""
    grid = thorax.grid
    dose = planned.dose_gy.resampled(grid, outside=0).values * (thorax.body > 0.5)
    target = planned.target.resampled(grid, outside=0).values
    middle = np.abs(grid.centres_mm(2) - centre_mm(target, grid)[2]).argmin()
    for axes, k in zip(panels, (middle, dose.max(axis=(0, 1)).argmax()), strict=True):
        axes.imshow(thorax.hu[..., k].T, cmap="gray", vmin=-500, vmax=300)
        axes.contour(target[..., k].T, [0.5], colors="lime", linewidths=0.8)
        percent = 100 * dose[..., k].T / planned.plan.prescription_gy
        axes.contour(percent, [50, 95, 107, 115], colors=["b", "y", "orange", "r"], linewidths=0.8)
        rows = np.flatnonzero(thorax.body[..., k].any(axis=0))
        axes.set(ylim=(rows[-1], rows[0] - 3), xticks=[], yticks=[])


def survey(folder, protocol, shifts, out):
    paths, rows = sorted((DATA / folder).iterdir()), {side: [] for side in SIDES}
    figures = {side: Figure(figsize=(24, 13), layout="constrained") for side in SIDES}
    panels = {side: iter(figures[side].subplots(5, 6).reshape(-1, 2)) for side in SIDES}
    print(f"\n{folder:32}", *(f"{name:>7}" for name in COLUMNS))
    for path in paths:
        ct = read_image(path).volume
        moved = [ndimage.shift(ct.values, s, order=1, mode="nearest") for s in shifts]
        images = [PatientData(Volume(values, ct.grid)) for values in (ct.values, *moved)]
        thoraxes = [ContoursAndDose(image, protocol).thorax for image in images]
        for side in SIDES:
            planned, row = figures_of(thoraxes, revised(protocol, {"dose": {"side": side}}).dose)
            rows[side].append(row)
            doubts = dict.fromkeys(" ".join(doubt.split()[:5]) for doubt in planned.doubts)
            print(f"{path.name[:25]:26}{side:6}", *(f"{n:7.2f}" for n in row), *doubts, flush=True)
            draw(pair := next(panels[side]), thoraxes[0], planned)
            pair[0].set_title(path.name)
    for side in SIDES:
        for summary in (np.min, np.median, np.max):
            print(f"{summary.__name__:26}{side:6}", *(f"{n:7.2f}" for n in summary(rows[side], 0)))
        figures[side].savefig(out / f"plans-{folder}-{side}.png", dpi=80)


def cost(paths):
    """On one thread, as in commissioning."""
    protocol, seconds = preset("quick"), []
    numba.set_num_threads(1)
    for path in [paths[0], *paths]:
        scan = simulate_scan(read_image(path), protocol, 0)
        start = time.perf_counter()
        (sample,) = reconstruct_samples(scan, protocol, 0, [1])
        middle = time.perf_counter()
        assess(ContoursAndDose(PatientData(sample), protocol), protocol.metrics)
        seconds.append((middle - start, time.perf_counter() - middle))
    reconstructing, assessing = np.array(seconds[1:]).T  # the first run loads the kernels
    ratios = assessing / reconstructing
    print(
        f"\nSegmenting, planning and measuring a quick sample: {assessing.mean():.2f} s, which is"
    )
    print(f"{ratios.mean():.2f} reconstructions on average and {ratios.max():.2f} at most.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build"))
    parser.add_argument("--only", choices=["thorax", "thorax-more", "cost"])
    parser.add_argument("--preset", default="standard", help="such as breast-26gy-5-left")
    parser.add_argument("--shifts", type=int, choices=range(5), default=4)
    arguments = parser.parse_args()
    arguments.out.mkdir(exist_ok=True)
    print(LEGEND)
    with threadpool_limits(1):
        for part in [arguments.only] if arguments.only else ["thorax", "thorax-more", "cost"]:
            if part == "cost":
                cost(sorted((DATA / "thorax").iterdir()))
            else:
                shifts = HALF_VOXEL_SHIFTS[: arguments.shifts]
                survey(part, preset(arguments.preset), shifts, arguments.out)


if __name__ == "__main__":
    main()
