"""Who trained and calibrated a model, to notice a second scan of one of them.

The weights and the calibration hold no IDs, so that they can be shared. This record is private, and
lies in the model's folder. It has a slow, salted hash of each ID.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ConformalBoundsLib.formats.files import JsonFormat, private_folder

FORMAT = JsonFormat("MRI people", 1)
HASH_ROUNDS = 50_000


@dataclass(frozen=True)
class People:
    """`training` has the digests of the model's own subjects. A person is as `person` gives it."""

    folder: Path
    training: list[str]

    @cached_property
    def by_subject(self) -> dict[str, str]:
        """Each subject's hashed ID, under their digest."""
        files = self.folder.glob("*.json")
        return {digest: code for path in files for digest, code in FORMAT.read(path).items()}

    def is_among(self, person: str, subjects: Collection[str]) -> bool:
        known = {self.by_subject.get(digest) for digest in subjects} - {None, ""}
        return bool(known) and self._hashed(person) in known

    def add(self, persons: Mapping[str, str]) -> None:
        """Each run writes a file of its own, so two runs never lose each other's."""
        if any(persons.values()):
            codes = {digest: self._hashed(person) for digest, person in persons.items()}
            name = hashlib.sha256(json.dumps(codes).encode()).hexdigest()[:16]
            private_folder(self.folder)
            FORMAT.write(self.folder / f"{name}.json", codes)

    def _hashed(self, person: str) -> str:
        salt = "".join(self.training).encode()
        return person and hashlib.pbkdf2_hmac("sha256", person.encode(), salt, HASH_ROUNDS).hex()
