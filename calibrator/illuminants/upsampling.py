"""A map at the picture's size, with its borders drawn onto the picture's edges."""

import cv2
import numpy as np

from calibrator.arrays import Array, log_chroma
from calibrator.capture.pixels import Pixels
from calibrator.networks import TorchNetworks

_MOST_PIXELS = 7e6  # the result is bilinear beyond this; at 24 MP it has one sample a Bayer cell
_TILE_ROWS = 128
_STIFFNESS = 0.15  # log-brightness variance below which an edge is too faint to be followed


def local_gains(pixels: Pixels, light: Array, white: Array, networks: TorchNetworks) -> Array:
    """Return white / light over the frame: a guided filter's linear model, fitted on the map."""
    import torch
    from torch.nn import functional as F

    view = pixels.binned(2 * int(np.ceil(np.sqrt(np.prod(pixels.size) / _MOST_PIXELS) / 2)))
    brightness = cv2.transform(view.rgb, np.array([1 / white]))
    guide = cv2.log(np.maximum(brightness, 0) + np.float32(0.03 * max(brightness.mean(), 1e-6)))
    coarse = cv2.resize(guide, light.shape[1::-1], interpolation=cv2.INTER_AREA)[..., None]
    chroma = (log_chroma(white) - log_chroma(light)).astype("f4")

    def around(values: Array) -> Array:
        return cv2.GaussianBlur(values, (0, 0), 1.5).reshape(values.shape)

    covariance = around(coarse * chroma) - around(coarse) * around(chroma)
    slope = covariance / (around(coarse**2) - around(coarse) ** 2 + _STIFFNESS)
    model = np.concatenate([chroma, slope, coarse], -1)
    height, width = guide.shape

    def work(device: torch.device) -> Array:
        wide = torch.from_numpy(model).to(device).permute(2, 0, 1)[None]
        wide = F.interpolate(wide, (len(model), width), mode="bilinear")[0].contiguous()
        rows = F.interpolate(torch.eye(len(model), device=device)[None], height, mode="linear")[0].T
        gains = np.ones((height, width, 3), "f4")
        for top in range(0, height, _TILE_ROWS):
            tile = slice(top, top + _TILE_ROWS)
            base, gain, level = (rows[tile] @ wide).split(2)
            detail = (torch.from_numpy(guide[tile]).to(device) - level).clamp_(-1.5, 1.5)
            gains[tile, :, 0], gains[tile, :, 2] = base.addcmul(gain, detail).exp_().cpu().numpy()
        return gains

    return networks.with_fallback(work)
