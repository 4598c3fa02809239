"""Writing files whole or not at all, and JSON files that carry their kind and version."""

import hashlib
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ConformalBoundsLib.errors import UserError

Json = dict[str, Any]
PARTIAL = ".partial-"  # starts the name of every folder of unfinished work
TAG = "conformal-bounds "


def partial_folder(parent: Path) -> Path:
    """A new name for a folder of unfinished work. The folder is not made."""
    return parent / f"{PARTIAL}{secrets.token_hex(8)}"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary path of the same name, which replaces `path` once the block has succeeded."""
    # Not from mkdtemp: on Windows its files stay closed to colleagues after they are moved.
    partial = partial_folder(path.parent) / path.name
    partial.parent.mkdir(parents=True)
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(partial.parent, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def private_folder(path: Path) -> None:
    """Make a folder for patient data, which only its owner may enter."""
    if path.is_file():
        raise UserError(f"{path} is a file. Name a folder for the output.")
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not visible_entries(path):
        with suppress(PermissionError):  # someone else's, or a file system with no permissions
            path.chmod(0o700)


def visible_entries(folder: Path) -> list[Path]:
    """A folder's contents without what operating systems leave there, with 2 before 10."""
    litter = {"thumbs.db", "desktop.ini", "__macosx"}
    entries = [p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in litter]
    return sorted(entries, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(20), p.name.lower()))


@dataclass(frozen=True)
class JsonFormat:
    kind: str
    version: int

    @property
    def _tag(self) -> str:
        return TAG + self.kind

    def tagged(self, content: Json) -> Json:
        return {"format": self._tag, "version": self.version, **content}

    def write(self, path: Path, content: Json) -> None:
        text = json.dumps(self.tagged(content), indent=1, ensure_ascii=False, allow_nan=False)
        write_text(path, text + "\n")

    def read(self, path: Path) -> Json:
        return self.untagged(read_json(path, self.kind), path)

    def write_sealed(self, path: Path, content: Json) -> None:
        """With a checksum, so that an edit or damage is noticed."""
        self.write(path, {**content, "checksum": _checksum(content)})

    def read_sealed(self, path: Path) -> Json:
        content = self.read(path)
        if content.pop("checksum", None) != _checksum(content):
            raise UserError(f"{path} was changed or damaged after it was made. Calibrate again.")
        return content

    def untagged(self, content: Json, path: Path) -> Json:
        if content.pop("format", None) != self._tag:
            raise UserError(f"{path} is not a ConformalBounds {self.kind}.")
        version = content.pop("version", None)
        if version not in range(1, self.version + 1):
            raise UserError(
                f"{path} has format version {version}, and this program reads up to "
                f"{self.version}. Update ConformalBounds."
            )
        return content


def _checksum(content: Json) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_json(path: Path, kind: str) -> Json:
    if not path.is_file():
        raise UserError(f"There is no {kind} file at {path}.")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is not a {kind} file: {error}.") from error
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a {kind} file.")
    return content


def kind_of(path: Path) -> str:
    """The kind of JSON file that this program wrote, or nothing for another JSON file."""
    tag = str(read_json(path, "ConformalBounds").get("format", ""))
    return tag.removeprefix(TAG) if tag.startswith(TAG) else ""


@contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    """Turn a missing or mistyped field of a file into a message."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise UserError(f"{path} is damaged: a field is missing or wrong ({error}).") from error
