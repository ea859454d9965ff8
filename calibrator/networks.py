"""The one place that owns a torch device and runs the two networks on it."""

import logging
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from calibrator import weights
from calibrator.arrays import Array
from calibrator.errors import SettingsError
from calibrator.settings import Settings

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
Question = tuple[Array, Array]  # an (S, S, 3) linear picture, and its hints
log = logging.getLogger(__name__)


class Networks(Protocol):
    """What analysis needs. A worker process gets it from the process that owns the device."""

    def localise(self, pictures: Sequence[Array]) -> list[Array]: ...

    def illuminate(self, questions: Sequence[Question]) -> list[Array]: ...


def pick_device(name: str) -> "torch.device":
    import torch

    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
    }
    if name == "auto":
        name = next((kind for kind, present in available.items() if present()), "cpu")
    device = torch.device(name)
    if device.type != "cpu" and not available[device.type]():
        raise SettingsError(f"device {name} was asked for, but torch finds none here")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SettingsError(f"device {name} was asked for, but torch finds fewer GPUs")
    return device


def _for_inference(model: Any, tensors: dict[str, "torch.Tensor"]) -> Any:
    """Load weights, and fold each batch normalisation into the convolution before it."""
    import torch
    from torch import nn

    model.load_state_dict({k: v.float() if v.ndim else v for k, v in tensors.items()}, assign=True)
    model.eval().requires_grad_(False)
    for chain in [module for module in model.modules() if isinstance(module, nn.Sequential)]:
        for index in range(1, len(chain)):
            if isinstance(norm := chain[index], nn.BatchNorm2d):
                chain[index - 1] = nn.utils.fuse_conv_bn_eval(chain[index - 1], norm)  # type: ignore[type-var]
                chain[index] = nn.Identity()
    return model.to(memory_format=torch.channels_last)


class TorchNetworks:
    def __init__(self, device: str, localiser: Path, illuminant: Path) -> None:
        self._device, self._localiser, self._illuminant = device, localiser, illuminant

    @cached_property
    def device(self) -> "torch.device":
        return pick_device(self._device)

    @cached_property
    def localiser(self) -> Any:
        from calibrator.charts.localiser import Localiser, LocaliserSpec

        tensors, spec = weights.load(self._localiser, "localiser")
        return _for_inference(Localiser(LocaliserSpec(**spec)), tensors)

    @cached_property
    def illuminant(self) -> Any:
        from calibrator.illuminants.network import IlluminantSpec, build

        tensors, spec = weights.load(self._illuminant, "illuminant")
        return _for_inference(build(IlluminantSpec(**spec)), tensors)

    def warm(self) -> None:
        """Load everything now; this raises for a device or weights that cannot be used."""
        _ = self.device, self.localiser, self.illuminant

    def with_fallback(self, work: Callable[["torch.device"], T]) -> T:
        """Do `work` on the device, or on the CPU if another program has filled the GPU."""
        import torch

        with torch.inference_mode():
            try:
                return work(self.device)
            except RuntimeError as error:  # MPS and cuDNN do not raise OutOfMemoryError
                if not any(
                    sign in str(error).lower() for sign in ("out of memory", "alloc_failed")
                ):
                    raise
            log.warning("the GPU is out of memory; this step runs on the CPU")
            return work(torch.device("cpu"))

    @staticmethod
    def _placed(model: Any, device: "torch.device") -> Any:
        return model if next(model.parameters()).device.type == device.type else model.to(device)

    def localise(self, pictures: Sequence[Array]) -> list[Array]:
        """Return the localiser's output for each picture; those of one size go as a batch."""
        import torch

        model = self.localiser

        def work(device: torch.device) -> list[Array]:
            outputs: dict[int, Array] = {}
            for shape in {picture.shape for picture in pictures}:
                same = [i for i, picture in enumerate(pictures) if picture.shape == shape]
                batch = torch.from_numpy(np.stack([pictures[i] for i in same])).to(device)
                answers = self._placed(model, device)(batch).cpu().numpy()
                outputs.update(zip(same, answers, strict=True))
            return [outputs[i] for i in range(len(pictures))]

        return self.with_fallback(work)

    def explain(self, questions: Sequence[Question]) -> tuple[Array, Array]:
        """Return (B, H, W, 3) maps and (B, branches, H, W) weights."""
        import torch
        from torch.nn import functional as F

        model = self.illuminant

        def work(device: torch.device) -> tuple[Array, Array]:
            pictures, hints = (
                torch.from_numpy(np.stack(part).astype("f4")).to(device)
                for part in zip(*questions, strict=True)
            )
            pictures = pictures.permute(0, 3, 1, 2).clamp_min(0)
            pictures = F.interpolate(pictures, model.spec.input_size, mode="area")
            # A mirrored view is a second opinion for little more time.
            both = self._placed(model, device)(
                torch.cat([pictures, pictures.flip(3)]), hints.repeat(2, 1)
            )
            plain, mirrored = both.light.chunk(2)
            light = (plain * mirrored.flip(3)).sqrt().permute(0, 2, 3, 1)
            return light.contiguous().cpu().numpy(), both.weights[: len(questions)].cpu().numpy()

        return self.with_fallback(work)

    def illuminate(self, questions: Sequence[Question]) -> list[Array]:
        return list(self.explain(questions)[0])


@lru_cache(8)
def _shared(device: str, files: tuple[Path, Path], _changed: tuple[int, ...]) -> TorchNetworks:
    return TorchNetworks(device, *files)


def local_networks(settings: Settings) -> TorchNetworks:
    """Return this process's networks. Nothing is imported or loaded until one is used."""
    files = weights.in_use(settings)
    return _shared(settings.device, files, tuple(file.stat().st_mtime_ns for file in files))
