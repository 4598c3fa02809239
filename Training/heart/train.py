"""Rebuild the heart network's weights from the public CTs. See docs/contours.md.

It sees the patients of `thorax-more` but the breast case, and a few phantoms. None of that data has
a non-commercial licence. The patients of `thorax` are left for testing and for calibrations.
"""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np

from ConformalBoundsLib.anatomy.embedded.network import DESIGN, WEIGHTS
from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.formats.images import Image, read_image, write_image
from ConformalBoundsLib.machine import cores
from ConformalBoundsLib.volume import Array, Volume
from Training.heart.fitting import PAIRS_IN_A_STEP, loss, pair
from Training.heart.outlines import OUTLINES, clinical_label, model_label
from Training.heart.patients import Patient, prepared
from Training.learning import Draw, fit, on_all_cores

MODEL_LABELLED = [patient for patient in OUTLINES if patient.startswith("thorax-more/")]
CLINICAL = ["thorax-more/LCTSC-Train-S3-012"]
PHANTOM_SEEDS, PHANTOM_SHARE = range(10_000, 10_004), 0.04


def phantom_patient(seed: int, voxel_mm: float = 2.5) -> Patient:
    phantom = thorax(seed, voxel_mm)
    with tempfile.TemporaryDirectory() as folder:
        write_image(Path(folder, "ct.nrrd"), phantom.ct)
        ct = read_image(Path(folder, "ct.nrrd"))
    return prepared(ct, Volume(phantom.labels["Heart"].astype("f"), phantom.ct.grid), ("quick",))


def training_cts(data: Path) -> dict[str, Image]:
    return {name: read_image(data / f"{name}.nii.gz") for name in (*MODEL_LABELLED, *CLINICAL)}


def pairs_of(data: Path, cts: dict[str, Image]) -> Draw:
    labels = [model_label(name, cts[name].volume) for name in MODEL_LABELLED]
    labels += [clinical_label(data, name) for name in CLINICAL]
    patients = on_all_cores(prepared, list(cts.values()), labels)
    return partial(_pair_from, patients, on_all_cores(phantom_patient, PHANTOM_SEEDS))


def _pair_from(
    patients: list[Patient], phantoms: list[Patient], rng: np.random.Generator
) -> Sequence[Array]:
    group = phantoms if rng.random() < PHANTOM_SHARE else patients
    return pair(group[rng.integers(len(group))], rng)


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=9000)
@click.option("--out", default=WEIGHTS, type=click.Path(path_type=Path))
def main(data: Path, steps: int, out: Path) -> None:
    cts = training_cts(data)
    network = fit(DESIGN, loss, pairs_of(data, cts), steps, PAIRS_IN_A_STEP, cores())
    network.save(out, cts.values())


if __name__ == "__main__":
    main()
