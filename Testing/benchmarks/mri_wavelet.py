"""An MRI model beside sigpy's ESPIRiT and ℓ1-wavelet, on each subject's middle slice at random 4×.

PSNR is inside the reference's anatomy. The wavelet gets its best weight and scale factor for each
mask, found with the reference, which only favours it. The model gets neither.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sigpy.mri.app import EspiritCalib, L1WaveletRecon

from ConformalBoundsLib.formats.kspace.subjects import read_subject, subject_files
from ConformalBoundsLib.mri.acquisition import acquire, measure
from ConformalBoundsLib.mri.quality import blurred_residual
from ConformalBoundsLib.mri.region import region_of
from ConformalBoundsLib.mri.scanner import masks
from ConformalBoundsLib.mri.scanner.fourier import root_sum_of_squares
from ConformalBoundsLib.mri.scanner.phantom import head
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import Sampling
from ConformalBoundsLib.mri.simulation.anatomy import bright_tissue
from ConformalBoundsLib.mri.simulation.scanner import Scanner, with_phase
from ConformalBoundsLib.workflow.mri.models import load_model

WEIGHTS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)  # for bright tissue of 1


def wavelets(kspace, mask, weights=WEIGHTS):
    sampled = kspace * mask / np.float32(bright_tissue(root_sum_of_squares(kspace * mask)))
    maps = np.ones_like(kspace)
    if len(kspace) > 1:
        centre = masks.centre_width(mask)
        options = {"kernel_width": min(6, centre // 2), "crop": 0.8, "show_pbar": False}
        with np.errstate(invalid="ignore"):
            maps = np.nan_to_num(EspiritCalib(sampled, centre, **options).run())
    where = np.broadcast_to(mask, kspace.shape[1:]).astype(np.float32)
    return [np.abs(L1WaveletRecon(sampled, maps, w, where, show_pbar=False).run()) for w in weights]


def psnr_db(image, reference, rescaled=False):
    inside = region_of(reference)
    found, truth = image[inside], reference[inside]
    found = found * (found @ truth / (found @ found)) if rescaled else found
    return 10 * np.log10(truth.max() ** 2 / np.mean((found - truth) ** 2))


def compared(model, subject, rng):
    """The two PSNRs, and the correlation of the predicted error with the blurred residual."""
    one = subject.middle_slice()
    kspace, image = one.data[0], None
    mask = masks.draw_mask(kspace.shape[-2:], Sampling(), rng)
    if subject.is_simulated:
        image, bright = kspace, bright_tissue(kspace)
        kspace = Scanner.drawn(image.shape, rng).kspace(with_phase(image, bright, rng), bright, rng)
    found = model.estimate(one, lambda _: measure(kspace, mask, "cpu", image), with_error=True)
    image, reference = found.image.values, found.reference.values
    theirs = [one.volume(own[None]).values for own in wavelets(kspace, mask)]
    inside = region_of(reference)
    pair = found.error.values[inside], blurred_residual(image, reference)[inside]
    best = max(psnr_db(own, reference, rescaled=True) for own in theirs)
    return psnr_db(image, reference), best, np.corrcoef(*pair)[0, 1]


def timed(model):
    """CPU seconds to bound one 320 × 320 slice of 16 coils, and for sigpy's image of it."""
    rng, image = np.random.default_rng(0), head(0, (320, 320, 1))
    complex_image = with_phase(image.values[..., 0].T, 100, rng)
    kspace = Scanner.drawn((320, 320), rng, 16).kspace(complex_image, 100, rng)
    mask = masks.draw_mask((320, 320), Sampling(), rng)
    subject, start = Subject((kspace * mask)[None], image.grid), time.process_time()
    model.estimate(subject, acquire(subject, Sampling(), rng, "cpu", None), with_error=True)
    ours = time.process_time() - start
    wavelets(kspace, mask, [1e-3])
    return ours, time.process_time() - start - ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("subjects", type=Path)
    parser.add_argument("--masks", type=int, default=1, help="for each subject")
    arguments = parser.parse_args()
    model, table = load_model(arguments.model).model, []

    def show(name, rows):
        (ours, theirs, correlation), least = np.mean(rows, axis=0), np.min(rows, axis=0)[2]
        lead = min(row[0] - row[1] for row in rows)
        print(
            f"{name}: {ours:.1f} dB, wavelet {theirs:.1f} dB (least lead {lead:.1f}), "
            f"correlation {correlation:.2f} (least {least:.2f})"
        )

    for path in subject_files(arguments.subjects):
        subject = read_subject(path)
        seeds = ([int(subject.digest[:8], 16), n] for n in range(arguments.masks))
        rows = [compared(model, subject, np.random.default_rng(seed)) for seed in seeds]
        show(path.name, rows)
        table += rows
    show("All", table)
    print("320 × 320, 16 coils: {:.1f} CPU seconds, sigpy {:.1f}".format(*timed(model)))


if __name__ == "__main__":
    main()
