"""Iridas `.cube` LUTs, in the plain form that ffmpeg, OpenColorIO and Resolve all read."""

from pathlib import Path

import numpy as np

from calibrator.export.grade import Grade, grade_of
from calibrator.export.job import Job


def _text(grade: Grade) -> str:
    if grade.source.linear and grade.target.linear:
        size, top = 2, 16  # a matrix is exact between two points, and highlights need the room
    else:  # ffmpeg refuses a shaper, so linear input to a curved output needs every point there is
        size, top = (129 if grade.source.linear else 65), 1
    steps = np.linspace(0, top, size)
    grid = np.stack(np.meshgrid(steps, steps, steps, indexing="ij")[::-1], -1).reshape(-1, 3)
    row = "%.8f %.8f %.8f\n" if size == 2 else "%.5f %.5f %.5f\n"
    head = f'# {grade.description}\nTITLE "{grade.title}"\nLUT_3D_SIZE {size}\n'
    domain = f"DOMAIN_MIN 0 0 0\nDOMAIN_MAX {top} {top} {top}\n"
    return head + domain + row * len(grid) % tuple(grade(grid).ravel().tolist())


def export(job: Job) -> Path:
    return grade_of(job).write(job, ".cube", _text)
