"""`mri reconstruct`: the image alone, with no intervals."""

from dataclasses import asdict
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json
from ConformalBoundsLib.formats.kspace.subjects import read_subject
from ConformalBoundsLib.mri.acquisition import own_sampling
from ConformalBoundsLib.mri.quality import psnr_db
from ConformalBoundsLib.mri.settings import Sampling
from ConformalBoundsLib.workflow.folders.output_kinds import MR_IMAGE
from ConformalBoundsLib.workflow.folders.staging import Output, staged
from ConformalBoundsLib.workflow.mri.models import Trained
from ConformalBoundsLib.workflow.mri.result import write_mr_image

SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def reconstruct_into(
    trained: Trained, case: Path, out: Output, sampling: Sampling, coils: int | None, seed: int = 0
) -> Json:
    if not out.path.name.endswith(SUFFIXES):
        raise UserError(f"{out.path.name} must end in one of: {', '.join(SUFFIXES)}.")
    with staged(out, MR_IMAGE) as file:
        subject = read_subject(case)
        found = trained.estimate(subject, sampling, coils, seed, with_error=False)
        note = f"reconstruction, from {subject.kspace_kind} k-space"
        write_mr_image(file, found.image, subject.axes, note)
    content: Json = {"reconstruction": out.path, "simulated": subject.is_simulated}
    content |= asdict(own_sampling(subject) or sampling)
    if found.reference:
        images = {"psnr_db": found.image, "zero_filled_psnr_db": found.zero_filled}
        content |= {key: psnr_db(v.values, found.reference.values) for key, v in images.items()}
    return content
