"""Output folders that appear whole, and never in place of someone else's files."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import private_folder, visible_entries


@contextmanager
def staged(
    out: Path, manifest: str, is_same_work: Callable[[Path], bool], stale: Iterable[str] = ()
) -> Iterator[Path]:
    """A scratch folder whose contents move into `out` when the block succeeds, the manifest last.

    `out` must be new, empty, or the output of the same command for the same patient, which
    `is_same_work` judges from the manifest. Files that a user added to it stay, and
    those that match a pattern of `stale` go.
    """
    if (
        out.is_dir()
        and visible_entries(out)
        and not ((out / manifest).is_file() and is_same_work(out / manifest))
    ):
        raise UserError(f"{out} already holds other files. Name a new or empty folder.")
    is_new = not out.exists()
    private_folder(out)
    try:
        with tempfile.TemporaryDirectory(dir=out, prefix=".partial-") as name:
            scratch = Path(name)
            yield scratch
            (out / manifest).unlink(missing_ok=True)
            for old in [path for pattern in stale for path in out.glob(pattern)]:
                shutil.rmtree(old) if old.is_dir() else old.unlink()
            for entry in sorted(scratch.iterdir(), key=lambda path: path.name == manifest):
                if entry.is_dir():
                    shutil.copytree(entry, out / entry.name, dirs_exist_ok=True)
                else:
                    entry.replace(out / entry.name)
    finally:
        if is_new:
            with suppress(OSError):
                out.rmdir()  # succeeds only if the work failed and left it empty
