"""Turn single-light scenes into scenes under one to three lights, seen by other cameras."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from calibrator import spectra
from calibrator.arrays import log_chroma, srgb_decode
from calibrator.colourimetry import XYZ_TO_SRGB
from calibrator.errors import SettingsError
from calibrator.training.photos import read_backgrounds
from calibrator.training.tabletops import tabletop

SIZE = 64
LAMPS: list[str | float] = [2300, 2600, 2856, 3200, 3600, 4000, 4500, 5000, 5500, 6500, 8000, 11000]
LAMPS += ["FL2", "FL4", "FL11", "FL7", "LED-B1", "LED-B2", "LED-B3", "LED-B4"]


@dataclass(frozen=True)
class Scenes:
    """White-balanced scenes, square-root encoded, and how far each light was from daylight."""

    images: Tensor  # (N, 4, SIZE, SIZE) half; the fourth is a second lamp's share, or 0 if unknown
    lights: Tensor  # (N, 2) log-chroma; NaN where the light is not known
    shares: Tensor  # (N,) how often each is drawn


@dataclass(frozen=True)
class Cameras:
    daylight: Tensor  # (C, 2) log-chroma of 5500 K
    lamps: Tensor  # (C, L, 2) log-chroma from daylight
    from_typical: Tensor  # (C, 3, 3) the mean camera's balanced RGB to this one's
    srgb_to_typical: Tensor  # (3, 3)


def read_cameras(folder: Path) -> Cameras:
    cameras = list(spectra.read_cameras(folder).values())
    surfaces = spectra.read_rawtoaces(folder / "reflectances_190.json")
    day, lamps = spectra.lamp(5500), [spectra.lamp(name) for name in LAMPS]
    daylight = np.array([spectra.white_of(camera, day) for camera in cameras])
    whites = np.array([[spectra.white_of(camera, lamp) for lamp in lamps] for camera in cameras])
    balanced = np.array([spectra.respond(camera, day, surfaces) for camera in cameras])
    balanced /= daylight[:, None]

    def between(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        matrix = np.linalg.lstsq(source, target, rcond=None)[0].T
        return matrix / matrix.sum(1, keepdims=True)

    typical = balanced.mean(0)
    parts = (
        log_chroma(daylight),
        log_chroma(whites / daylight[:, None]),
        np.array([between(typical, target) for target in balanced]),
        between(spectra.xyz_d50(surfaces) @ XYZ_TO_SRGB.T, typical),
    )
    return Cameras(*(torch.tensor(part, dtype=torch.float32) for part in parts))


def read_scenes(folder: Path, backgrounds: Path | None, cameras: Cameras, tabletops: int) -> Scenes:
    """Read `.npz` sets of thumbnails, one a camera; add crops of photos, and still lifes."""
    images, lights, shares = [], [], []
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as stored:
            whites = stored["illuminants"].astype(np.float32)
            images.append((stored["images"] / np.sqrt(whites)[:, None, None] / 255).astype("f2"))
        chroma = log_chroma(whites)
        warmth = chroma[:, 0] - chroma[:, 1]
        low, high = np.percentile(warmth, [25, 55])  # these sets are mostly shot in daylight
        chroma -= np.median(chroma[(warmth >= low) & (warmth <= high)], 0)
        lights.append(chroma)
        shares.append(np.where(chroma[:, 0] - chroma[:, 1] > 0.3, 1.5, 1.0))
    if not images:
        raise SettingsError(f"{folder} holds no .npz sets of single-light scenes")
    rng, real = np.random.default_rng(0), sum(map(len, shares))

    def add(made: list[np.ndarray], share: float) -> None:
        images.append(np.sqrt(np.maximum(made, 0)).astype("f2"))
        lights.append(np.full((len(made), 2), np.nan, np.float32))
        shares.append(np.full(len(made), share * real / len(made)))

    if tabletops:
        add([tabletop(rng, SIZE).astype("f4") for _ in range(tabletops)], 0.2)
    if backgrounds:
        crops = []
        for photo in read_backgrounds(backgrounds) * 12:
            side = int(min(photo.shape[:2]) * rng.uniform(0.25, 1))
            top, left = (rng.integers(0, length - side + 1) for length in photo.shape[:2])
            crop = photo[top : top + side, left : left + side]
            linear = srgb_decode(cv2.resize(crop, (SIZE, SIZE), interpolation=cv2.INTER_AREA) / 255)
            crops.append(linear @ cameras.srgb_to_typical.numpy().T)
        add(crops, 0.1)
    images = [np.pad(part, [(0, 0)] * 3 + [(0, 4 - part.shape[3])]) for part in images]
    stacked, *rest = (torch.from_numpy(np.concatenate(part)) for part in (images, lights, shares))
    return Scenes(stacked.permute(0, 3, 1, 2).contiguous(), *rest)


def _rgb(chroma: Tensor) -> Tensor:
    red, blue = chroma.exp().unbind(-1)
    return torch.stack([red, torch.ones_like(red), blue], -1)


class Relighter:
    """Draws batches on the device that holds the scenes."""

    def __init__(self, scenes: Scenes, cameras: Cameras, batch: int, device: torch.device) -> None:
        self.scenes = Scenes(*(part.to(device) for part in vars(scenes).values()))
        self.cameras = Cameras(*(part.to(device) for part in vars(cameras).values()))
        self.batch, self.device = batch, device
        steps = torch.linspace(-1, 1, SIZE, device=device)
        self.y, self.x = steps.view(1, 1, -1, 1), steps.view(1, 1, 1, -1)

    def _uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return (
            torch.rand(self.batch, *(shape or (1, 1, 1)), device=self.device) * (high - low) + low
        )

    def _normal(self, *shape: int) -> Tensor:
        return torch.randn(self.batch, *shape, device=self.device)

    def _chance(self, probability: float, *shape: int) -> Tensor:
        return (self._uniform(0, 1, *shape) < probability).float()

    def _blobs(self, cells: int) -> Tensor:
        """Smooth noise with about `cells` features across."""
        knots = torch.linspace(-1, 1, cells, device=self.device)
        basis = F.normalize(
            (-((self.y[0, 0] - knots) * cells / 2).square().clamp_max(20)).exp(), dim=1
        )
        return 0.85 * basis @ self._normal(1, cells, cells) @ basis.T

    def _ramp(self) -> Tensor:
        turn = self._uniform(0, 2 * math.pi)
        turn = torch.where(self._chance(0.4) > 0, (turn / math.pi).round() * math.pi, turn)
        return self.x * turn.cos() + self.y * turn.sin()

    def _view(self, images: Tensor) -> Tensor:
        """Crop, turn and mirror, and decode to linear."""
        quarter = self._uniform(0, 4, 1).floor() * self._chance(0.15, 1) * math.pi / 2
        moved = self._chance(0.7, 1)
        turn = quarter + 0.15 * self._normal(1) * self._chance(0.5, 1) * moved
        zooms = (1 - self._uniform(0, 0.5, 1) * moved) * (1 - self._uniform(0, 0.2, 2) * moved)
        wide, high = zooms[:, :1] * (2 * self._chance(0.5, 1) - 1), zooms[:, 1:]
        left, top = ((1 - zooms) * self._uniform(-1, 1, 2)).split(1, 1)
        cos, sin = turn.cos(), turn.sin()
        affine = torch.cat([wide * cos, -high * sin, left, wide * sin, high * cos, top], 1)
        grid = F.affine_grid(affine.view(-1, 2, 3), list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, padding_mode="reflection", align_corners=False).square()

    def _props(self, scene: Tensor) -> Tensor:
        """Add coloured surfaces and black surrounds: neither says anything about the light."""
        level = scene.mean(1, keepdim=True)
        shading = (level / level.mean((2, 3), keepdim=True).clamp_min(1e-6)) ** 0.3 * level.mean(
            (2, 3), keepdim=True
        )
        for cells, chance, start in ((3, 0.1, 0.0), (6, 0.18, 0.9), (8, 0.12, 1.1)):
            where = (self._blobs(cells) > start + self._uniform(0, 0.7)) * self._chance(chance)
            paint = (0.55 * self._normal(3, 1, 1) + self._uniform(-0.7, 0.8)).exp()
            scene = torch.lerp(scene, shading * paint, where)
        reach = (self.x / self._uniform(0.6, 1.3)) ** 2 + (self.y / self._uniform(0.5, 1.2)) ** 2
        outside = torch.sigmoid(12 * (reach + 0.3 * self._blobs(7) - 0.8)) * self._chance(0.15)
        return scene * (1 - outside * self._uniform(0.9, 1))

    def _share(self, brightness: Tensor) -> Tensor:
        """Return how much of each pixel's light comes from one more lamp."""
        spot = (self.x - self._uniform(-1, 1)) ** 2 + (self.y - self._uniform(-1, 1)) ** 2
        layout = torch.where(self._chance(0.75) > 0, self._ramp(), 0.9 - spot.sqrt() * 1.3)
        layout = layout + self._uniform(-0.45, 0.45) + self._blobs(4) * self._uniform(0, 0.7) ** 2
        # Lamps cast different shadows, and light the sides of things that face them.
        slope = F.pad(brightness[..., 2:] - brightness[..., :-2], (1, 1))
        layout = layout + brightness * 0.4 * self._normal(1, 1, 1) * self._chance(0.6)
        layout = layout + slope * 0.4 * self._normal(1, 1, 1) * self._chance(0.3)
        layout = layout + self._blobs(10) * self._uniform(0, 0.3) * self._chance(0.4)
        share = torch.sigmoid(layout * self._uniform(0.3, 2.8).exp())
        low, high = (self._uniform(0, 0.3) * self._chance(0.5) for _ in range(2))
        return low + share * (1 - low - high)

    def _lights(self, own: Tensor, camera: Tensor) -> Tensor:
        """Return (B, 3, 2) log-chroma from daylight; the first is often the scene's own."""
        lamps = torch.randint(len(LAMPS), (self.batch, 3), device=self.device)
        gel = 0.04 + 0.2 * self._chance(0.15, 3, 1)
        lights = self.cameras.lamps[camera[:, None], lamps] + gel * self._normal(3, 2)
        keep = (self._chance(0.7, 1) > 0) & own.isfinite()
        lights[:, 0] = torch.where(keep, own + 0.025 * self._normal(2), lights[:, 0])
        # Two lights that hardly differ teach nothing that one does not.
        gap = lights[:, 1] - lights[:, 0]
        towards = torch.where(lights[:, :1, 0] > 0.15, -1, 1) * gap.new_tensor([0.35, -0.4])
        close = gap.norm(dim=1, keepdim=True) < 0.25
        lights[:, 1] += close * towards * self._uniform(0.4, 1.6, 1)
        return lights

    def __call__(self, _step: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return pictures, hints, true maps and the pixels that count."""
        count, cameras = self.batch, self.cameras
        chosen = torch.multinomial(self.scenes.shares, count, replacement=True)
        scene, rendered_share = self._view(self.scenes.images[chosen].float()).split(3, 1)
        rendered = (rendered_share.amax((2, 3), keepdim=True) > 0).float()
        valid = (scene.amax(1, keepdim=True) > 0).float()
        scene = torch.lerp(self._props(scene), scene, rendered) * valid
        scene = scene / scene.mean((1, 2, 3), keepdim=True).clamp_min(1e-6)
        level = scene.mean(1, keepdim=True)
        scene = scene * (level + 1e-3) ** (self._uniform(-0.1, 0.6) * self._chance(0.4))
        brightness = F.avg_pool2d((level + 0.05).log(), 3, 1, 1, count_include_pad=False)
        brightness = brightness - brightness.mean((2, 3), keepdim=True)

        camera = torch.randint(len(cameras.daylight), (count,), device=self.device)
        lights = self._lights(self.scenes.lights[chosen], camera)
        second, third = self._chance(0.42).maximum(rendered * self._chance(0.6)), self._chance(0.15)
        share = torch.lerp(self._share(brightness), rendered_share, rendered) * second
        extra = self._share(brightness) * second * third
        one, two, three = _rgb(lights)[..., None, None].unbind(1)
        light = torch.lerp(torch.lerp(one, two, share), three, extra)
        shading = share * 0.6 * self._normal(1, 1, 1) + self._blobs(3) * self._uniform(0, 0.5)

        # Some sensors separate colours weakly, and rendered files more than any sensor.
        weak, strong = self._chance(0.25, 1, 1), self._chance(0.1, 1, 1)
        mixing = weak * self._uniform(0.15, 0.65, 3, 1).lerp(self._uniform(0.15, 0.65, 1, 1), 0.7)
        mixing = mixing - (1 - weak) * strong * self._uniform(0, 0.6, 1, 1)
        blend = (0.5 * self._normal(3, 3)).softmax(-1)
        response = (1 - mixing) * torch.eye(3, device=self.device) + mixing * blend
        unusual = self._chance(0.15, 1).maximum(weak[:, 0]).maximum(strong[:, 0])
        daylight = cameras.daylight[camera] + 0.07 * self._normal(2)
        daylight = torch.lerp(daylight, 0.35 * self._normal(2), unusual)
        response = _rgb(daylight)[..., None] * response

        def through(matrix: Tensor, rgb: Tensor) -> Tensor:
            return (matrix @ rgb.flatten(2)).view_as(rgb).clamp_min(0)

        image = through(response, through(cameras.from_typical[camera], scene) * light)
        image, truth = image * shading.exp(), through(response, light) + 1e-4
        mean = image.mean((1, 2, 3), keepdim=True)
        black = 0.045 * self._uniform(0, 1) ** 2 * self._normal(3, 1, 1) * self._chance(0.4)
        noise = self._normal(3, SIZE, SIZE) * self._uniform(0, 0.12) ** 2
        image = (image + mean * (black + noise)).clamp_min(0) * valid
        counted = valid * (image.mean(1, keepdim=True) / mean.clamp_min(1e-9) * 8).clamp(0.1, 1)

        ends = through(response, _rgb(lights[:, :2]).mT) + 1e-4
        seen = torch.cat([share.amin((2, 3)), share.amax((2, 3))], 1)[:, None]
        seen = torch.lerp(seen.new_tensor([0, 1.0]), seen, second[..., 0] * self._chance(0.7, 1, 1))
        ends = torch.lerp(ends[..., :1], ends[..., 1:], seen)
        measured = (ends[:, ::2] / ends[:, 1:2]).log().mT + 0.008 * self._normal(2, 2)
        warmth = measured[..., :1] - measured[..., 1:]
        measured = torch.where(warmth[:, :1] > warmth[:, 1:], measured.flip(1), measured).flatten(1)
        has_lights = self._chance(0.3, 1) * (1 - third[..., 0, 0])
        has_lights = has_lights * second[..., 0, 0].maximum(self._chance(0.3, 1))
        has_daylight = self._chance(0.45, 1)
        daylight = daylight + 0.035 * self._normal(2)
        hints = [has_daylight, daylight * has_daylight, has_lights, measured * has_lights]
        return image, torch.cat(hints, 1), truth, counted
