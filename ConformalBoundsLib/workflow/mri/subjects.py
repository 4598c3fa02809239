"""The subjects of a folder, each of whom is fully sampled and counts once."""

from pathlib import Path
from typing import NamedTuple

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.kspace.subjects import read_subject, subject_files
from ConformalBoundsLib.mri.acquisition import own_sampling
from ConformalBoundsLib.progress import Progress
from ConformalBoundsLib.workflow.folders.identity import person


class Entry(NamedTuple):
    path: Path
    person: str


def by_digest(folder: Path, progress: Progress) -> dict[str, Entry]:
    """In the order of their digests, so that their names decide nothing."""
    files = subject_files(folder)
    found: dict[str, Entry] = {}
    first_with: dict[str, Path] = {}
    for done, path in enumerate(files):
        progress("Subjects", done, len(files))
        subject = read_subject(path)
        if own_sampling(subject):
            raise UserError(
                f"{path} is undersampled, so it has no reference. Use fully sampled subjects."
            )
        found[subject.digest] = entry = Entry(path, person(subject.identity))
        for key in filter(None, (subject.digest, entry.person)):
            if first_with.setdefault(key, path) != path:
                raise UserError(
                    f"{first_with[key].name} and {path.name} are of one person, "
                    "who may count once. Keep one."
                )
    progress("Subjects", len(files), len(files))
    return dict(sorted(found.items()))
