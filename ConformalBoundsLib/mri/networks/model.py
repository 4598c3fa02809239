"""A reconstructor with its error network, and their output for one subject."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from ConformalBoundsLib.mri.acquisition import Scan
from ConformalBoundsLib.mri.networks.adaptive import Adaptive
from ConformalBoundsLib.mri.networks.case_fit import fitted
from ConformalBoundsLib.mri.networks.error_network import ErrorNetwork, error_map
from ConformalBoundsLib.mri.networks.evidence import best_image, gather
from ConformalBoundsLib.mri.networks.reconstructors import Modl, Reconstructor, Sense
from ConformalBoundsLib.mri.scanner.subject import Subject
from ConformalBoundsLib.mri.settings import ModelSettings
from ConformalBoundsLib.volume import Array, Volume

RECONSTRUCTORS: dict[str, Callable[[ModelSettings], Reconstructor]] = {
    "adaptive": Adaptive,
    "modl": Modl,
    "sense": lambda _: Sense(),
}


@dataclass(frozen=True, eq=False)
class Estimate:
    """Images in the subject's units. Only a fully sampled subject has a `reference`.

    The `error` is there if it was asked for.
    """

    image: Volume
    zero_filled: Volume
    error: Volume | None = None
    reference: Volume | None = None


class Model(nn.Module):
    def __init__(self, settings: ModelSettings, reconstructor: Reconstructor | None = None) -> None:
        super().__init__()
        self.settings = settings
        if reconstructor is None:
            reconstructor = RECONSTRUCTORS[settings.reconstructor](settings)
        self.reconstructor: Reconstructor = reconstructor
        self.error = ErrorNetwork(self.reconstructor.feature_count, settings.error_filters)

    def placed_on(self, device: str) -> "Model":
        """With the weights in the order in which convolutions are fastest."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> str:
        return str(next(self.parameters()).device)

    @torch.no_grad()
    def estimate(self, subject: Subject, scan: Scan, with_error: bool) -> Estimate:
        slices: dict[str, list[Array]] = defaultdict(list)
        network, count = self.reconstructor, len(subject.data)
        if isinstance(network, Adaptive) and not subject.is_simulated:
            network = fitted(network, scan, count, self.settings.case_steps)
        for measured in map(scan, range(count)):
            found = {"reference": measured.reference}
            found["zero_filled"] = measured.brightness(measured.coils)
            if with_error:
                evidence = gather(network, measured)
                found |= {"image": evidence.image, "error": error_map(self.error(evidence))}
            else:
                found["image"] = best_image(network, measured)
            for name, values in found.items():
                if values is not None:
                    slices[name].append(values[0].clamp(min=0).cpu().numpy() * measured.scale)
        return Estimate(**{name: subject.volume(np.array(own)) for name, own in slices.items()})
