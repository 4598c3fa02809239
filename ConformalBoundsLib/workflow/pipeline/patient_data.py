"""What is given about one image of a patient, and reading it from their files."""

from dataclasses import dataclass, field

from ConformalBoundsLib.anatomy.corrections import Correction
from ConformalBoundsLib.field_of_view import FieldOfView
from ConformalBoundsLib.formats.checksums import checksum
from ConformalBoundsLib.formats.doses.files import read_dose
from ConformalBoundsLib.formats.doses.sums import total_gy
from ConformalBoundsLib.formats.images import Image, read_image
from ConformalBoundsLib.formats.patient_files import Export
from ConformalBoundsLib.formats.placement import Placement
from ConformalBoundsLib.formats.structures.structure_sets import StructureSet, read_structures
from ConformalBoundsLib.volume import Volume
from ConformalBoundsLib.workflow.pipeline.checks.overlay import (
    common_identity,
)


@dataclass(frozen=True, eq=False)
class PatientData:
    """`seen` is the field of view of the scan that the image was reconstructed from, if any.

    `image_file` and `dose_grids` give the files' true extent, even if they are oblique.
    `corrections` are a clinician's, made on another image and carried to this one's contours.
    """

    image: Volume | None = None
    structures: StructureSet | None = None
    dose_gy: Volume | None = None
    seen: FieldOfView | None = None
    identity: dict[str, str] = field(default_factory=dict)
    is_from_scan: bool = False  # and so its orientation rests on the scan's geometry
    image_file: Image | None = None
    dose_grids: tuple[Placement, ...] = ()
    notes: tuple[str, ...] = ()
    corrections: dict[str, Correction] = field(default_factory=dict)

    @property
    def is_sample(self) -> bool:
        return bool(self.image_file and self.image_file.is_sample)

    @property
    def is_illustration(self) -> bool:
        return bool(self.image_file and self.image_file.is_illustration)

    def digest(self) -> str:
        """Identifies the image or, without one, the dose or the structures' file."""
        if self.image is not None:
            return self.image.digest()
        if self.dose_gy is not None:
            return Volume(self.dose_gy.values * 1000, self.dose_gy.grid).digest()
        return checksum(self.structures.path) if self.structures else ""


def read_patient_data(export: Export) -> PatientData:
    image = read_image(export.image) if export.image else None
    structures = read_structures(export.structures, image) if export.structures else None
    doses = [read_dose(path) for path in export.dose]
    identities = {export.image: image.identity} if export.image and image else {}
    identities |= {part.path: part.identity for part in (structures, *doses) if part}
    identity = common_identity(identities)
    dose_gy, notes = total_gy(doses) if doses else (None, [])
    return PatientData(
        image.volume if image else None,
        structures,
        dose_gy,
        identity=identity,
        image_file=image,
        dose_grids=tuple(dose.placement for dose in doses),
        notes=tuple(notes),
    )
