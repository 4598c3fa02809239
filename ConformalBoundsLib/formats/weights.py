"""An MRI model's weights as a safetensors file, with a JSON description."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from ConformalBoundsLib.errors import UserError
from ConformalBoundsLib.formats.files import Json, JsonFormat, atomically, damage_reported

FORMAT = JsonFormat("MRI model", 2)


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], content: Json) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomically(path) as partial:
        partial.write_bytes(save(plain, {"conformal-bounds": json.dumps(FORMAT.tagged(content))}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], Json]:
    try:
        with safe_open(path, "pt") as file, damage_reported(path):
            description = (file.metadata() or {}).get("conformal-bounds", "{}")
            content = FORMAT.untagged(json.loads(description), path)
            return {name: file.get_tensor(name).clone() for name in list(file.keys())}, content
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, or is not a model. Train it again.") from error
