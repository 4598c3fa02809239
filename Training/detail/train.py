"""Rebuild the detail network's weights from the public CTs. See docs/methods.md.

It sees the heart network's patients and one phantom, so no more patients are lost to calibrations.
"""

from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.ct.reconstructors.detail import WEIGHTS
from ConformalBoundsLib.formats.images import read_image
from Training.detail.examples import examples_of
from Training.detail.fitting import fit
from Training.heart.train import CLINICAL, MODEL_LABELLED, PHANTOM_SEEDS


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=5000)
@click.option("--out", default=WEIGHTS, type=click.Path(path_type=Path))
def main(data: Path, steps: int, out: Path) -> None:
    cts = [read_image(data / f"{name}.nii.gz") for name in sorted((*MODEL_LABELLED, *CLINICAL))]
    phantom = replace(cts[0], volume=thorax(PHANTOM_SEEDS[0], 2.5).ct)
    examples = [own for number, ct in enumerate([*cts, phantom]) for own in examples_of(ct, number)]
    arrays = fit(examples, steps).arrays()
    arrays["patients"] = np.array([ct.volume.digest() for ct in cts], "S")
    np.savez(out, allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
