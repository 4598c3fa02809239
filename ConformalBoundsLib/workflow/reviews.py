"""Who accepted or rejected a result's contours and beams, and when."""

from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import JsonFormat, damage_reported

FORMAT, FILE = JsonFormat("review", 1), "review.json"
PARTS = ("contours", "beams")


@dataclass(frozen=True)
class Review:
    accepted: bool
    by: str
    at: str


def load_reviews(folder: Path) -> dict[str, Review]:
    if not (folder / FILE).exists():
        return {}
    with damage_reported(folder / FILE):
        return {part: Review(**review) for part, review in FORMAT.read(folder / FILE).items()}


def record_review(folder: Path, part: str, accepted: bool, by: str) -> None:
    if not by.strip():
        raise UserError("A review is signed. Enter the reviewer's name.")
    if not folder.is_dir():
        raise UserError(
            f"The result's folder, {folder}, is not on this machine, so a review cannot be kept."
        )
    now = datetime.now().astimezone().isoformat(" ", "minutes")
    reviews = load_reviews(folder) | {part: Review(accepted, by.strip(), now)}
    FORMAT.write(folder / FILE, {name: asdict(review) for name, review in reviews.items()})


def review_lines(folder: Path) -> list[str]:
    words = {
        part: f"{'accepted' if r.accepted else 'REJECTED'} by {r.by}, {r.at}"
        for part, r in load_reviews(folder).items()
    }
    return [f"{part.capitalize()}: {words.get(part, 'unreviewed')}" for part in PARTS]
