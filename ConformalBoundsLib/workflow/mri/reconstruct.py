"""`mri reconstruct`: the image alone, with no intervals."""

from dataclasses import asdict
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.images import note_of
from ConformalBoundsLib.formats.kspace import read_subject
from ConformalBoundsLib.formats.volume_files import VolumeFile
from ConformalBoundsLib.mri.acquisition import own_sampling
from ConformalBoundsLib.mri.quality import psnr_db
from ConformalBoundsLib.mri.settings import Sampling
from ConformalBoundsLib.workflow.mri.models import Trained
from ConformalBoundsLib.workflow.mri.result import write_mr_image

SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def reconstruct_into(
    trained: Trained, case: Path, out: Path, sampling: Sampling, seed: int = 0
) -> Json:
    if not out.name.endswith(SUFFIXES):
        raise UserError(f"{out.name} must end in one of: {', '.join(SUFFIXES)}.")
    if out.exists() and not note_of(VolumeFile(out)):
        raise UserError(f"{out} exists and was made elsewhere. Choose another name.")
    subject = read_subject(case)
    found = trained.estimate(subject, sampling, seed)
    write_mr_image(
        out,
        found.image,
        f"reconstruction, from {'simulated' if subject.is_simulated else 'measured'} k-space",
    )
    content = {
        "reconstruction": out,
        "simulated": subject.is_simulated,
        **asdict(own_sampling(subject) or sampling),
    }
    if found.reference:
        images = {"psnr_db": found.image, "zero_filled_psnr_db": found.zero_filled}
        content |= {key: psnr_db(v.values, found.reference.values) for key, v in images.items()}
    return content
