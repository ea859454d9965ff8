"""What goes into the networks and what comes out, whichever library runs them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import cv2
import numpy as np

from calibrator.arrays import Array

T = TypeVar("T")
Question = tuple[Array, Array]  # an (S, S, 3) linear picture, and its hints


class Engine(ABC):
    @property
    @abstractmethod
    def on_gpu(self) -> bool: ...

    @abstractmethod
    def warm(self) -> None:
        """Load everything now; this raises for a device or weights that cannot be used."""

    @abstractmethod
    def compute(self, work: Callable[[Any, Any], T]) -> T:
        """Call `work` with an array library, numpy or torch, and the device to use."""

    @property
    @abstractmethod
    def _input_size(self) -> int: ...

    @abstractmethod
    def _localiser(self, pictures: Array) -> Array: ...

    @abstractmethod
    def _illuminant(self, pictures: Array, hints: Array) -> tuple[Array, Array]: ...

    def localise(self, pictures: Sequence[Array]) -> list[Array]:
        """Return the localiser's output for each picture; those of one size go as a batch."""
        outputs: dict[int, Array] = {}
        for shape in {picture.shape for picture in pictures}:
            same = [i for i, picture in enumerate(pictures) if picture.shape == shape]
            answers = self._localiser(np.stack([pictures[i] for i in same]))
            outputs.update(zip(same, answers, strict=True))
        return [outputs[i] for i in range(len(pictures))]

    def explain(self, questions: Sequence[Question]) -> tuple[Array, Array]:
        """Return (B, H, W, 3) maps and (B, branches, H, W) weights."""
        size = (self._input_size,) * 2
        small = [
            cv2.resize(np.maximum(picture, 0, dtype="f4"), size, interpolation=cv2.INTER_AREA)
            for picture, _ in questions
        ]
        pictures, hints = np.stack(small).transpose(0, 3, 1, 2), [known for _, known in questions]
        # A mirrored view is a second opinion for little more time.
        lights, shares = self._illuminant(
            np.concatenate([pictures, pictures[..., ::-1]]), np.array(2 * hints, "f4")
        )
        plain, mirrored = np.split(lights, 2)
        light = np.sqrt(plain * mirrored[..., ::-1]).transpose(0, 2, 3, 1)
        return np.ascontiguousarray(light), shares[: len(questions)]

    def illuminate(self, questions: Sequence[Question]) -> list[Array]:
        return list(self.explain(questions)[0])
