"""Rebuild the detail network's weights from the public CTs. See docs/methods.md.

It sees the heart network's patients and one phantom, so no more patients are lost to calibrations.
"""

from dataclasses import replace
from pathlib import Path

import click

from ConformalBoundsLib.anatomy.phantom import thorax
from ConformalBoundsLib.ct.reconstructors.detail import DESIGN, WEIGHTS
from ConformalBoundsLib.formats.images import Image
from ConformalBoundsLib.machine import cores
from Training.detail.examples import examples_of
from Training.detail.fitting import PATCHES_IN_A_STEP, Patches, loss
from Training.heart.train import PHANTOM_SEEDS, training_cts
from Training.learning import fit, on_all_cores


def patches_of(cts: list[Image]) -> Patches:
    cts = [*cts, replace(cts[0], volume=thorax(PHANTOM_SEEDS[0], 2.5).ct)]
    return Patches(
        [own for each in on_all_cores(examples_of, cts, range(len(cts))) for own in each]
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--steps", default=16_000)
@click.option("--out", default=WEIGHTS, type=click.Path(path_type=Path))
def main(data: Path, steps: int, out: Path) -> None:
    cts = list(training_cts(data).values())
    network = fit(DESIGN, loss, patches_of(cts), steps, PATCHES_IN_A_STEP, cores())
    network.save(out, cts)


if __name__ == "__main__":
    main()
