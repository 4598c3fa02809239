"""A protocol as a TOML file, which changes some of a preset's settings."""

import tomllib
from dataclasses import asdict
from pathlib import Path

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import write_text
from ConformalBoundsLib.formats.tables.sheets import read_text
from ConformalBoundsLib.workflow.protocol.defaults import default_limits, default_metrics
from ConformalBoundsLib.workflow.protocol.limits import check_typed
from ConformalBoundsLib.workflow.protocol.presets import DEFAULT, PRESETS, preset
from ConformalBoundsLib.workflow.protocol.settings import (
    Protocol,
    revised,
)

VERSION = 2


def load_protocol(name_or_path: str | Path | None, base: Protocol | None = None) -> Protocol:
    """`base` has the settings that neither the file nor its preset names."""
    path = Path(name_or_path or DEFAULT)
    if str(path).lower() in PRESETS or not path.is_file():
        return preset(str(path), base)
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        table = {key.lower(): value for key, value in tomllib.loads(text).items()}
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, "
            "and numbers have a decimal point."
        ) from error
    if not table:
        raise UserError(f'{path} holds no settings. Start it with: preset = "{DEFAULT}"')
    version = table.pop("version", VERSION)
    if version not in range(1, VERSION + 1):
        raise UserError(
            f"{path} has version {version!r}, and this program reads up to {VERSION}. "
            "Update ConformalBounds."
        )
    protocol = revised(preset(str(table.pop("preset", DEFAULT)), base), table, str(path))
    check_typed(protocol.limits)
    return protocol


def save_protocol(path: Path, protocol: Protocol) -> None:
    """Default metrics and limits are left out, so that in a copy they follow the dose settings."""
    import tomli_w  # which Slicer lacks, and it reads studies

    table = asdict(protocol)
    if protocol.metrics == default_metrics(protocol.dose):
        del table["metrics"]
    if protocol.limits == default_limits(protocol.dose, protocol.metrics):
        del table["limits"]
    write_text(path, tomli_w.dumps({"version": VERSION, **table}))
