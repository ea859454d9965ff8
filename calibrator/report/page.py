"""The report of a shoot and of a tuning run, each one self-contained HTML file."""

import base64
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import tifffile

from calibrator import batch
from calibrator.arrays import angle_between
from calibrator.capture.names import readable
from calibrator.colourimetry import XYZ_TO_SRGB, lab_to_xyz
from calibrator.errors import SettingsError
from calibrator.files import MARK, check_replaceable, replacing
from calibrator.records import Sidecar
from calibrator.report.pictures import Pictures, css_colours
from calibrator.report.plots import Mark, Plot, Series, plot
from calibrator.settings import Settings
from calibrator.shoot import order_of
from calibrator.tables import to_csv
from calibrator.tree import Tree, open_trees
from calibrator.versions import digest

if TYPE_CHECKING:
    from calibrator.lab.tune import Tuned

_RED, _BLUE, _GREY = "#f08a70", "#7ab4f5", "#d8d8d8"
_ABOUT_EXPORTS = ("map_not_carried", "export_skipped")
_FULL_SIZE_FRAMES = 200  # in a larger shoot, frames without a chart get small pictures
# SVG matrices that stand a stored frame upright, by EXIF orientation; e and f are added per frame.
_TURNS = {1: (1, 0, 0, 1), 2: (-1, 0, 0, 1), 3: (-1, 0, 0, -1), 4: (1, 0, 0, -1)}
_TURNS |= {5: (0, 1, 1, 0), 6: (0, 1, -1, 0), 7: (0, -1, -1, 0), 8: (0, -1, 1, 0)}


@dataclass(frozen=True, eq=False)
class Shown:
    """A capture as a page shows it."""

    key: str
    when: float
    sidecar: Sidecar

    @property
    def name(self) -> str:
        return readable(self.key)

    @property
    def id(self) -> str:
        return f"f{digest(self.key)}"

    @property
    def mood(self) -> tuple[str, str, str]:
        """Return a class, a sign and words, so that colour is never the only signal."""
        sidecar, verdicts = self.sidecar, {chart.verdict for chart in self.sidecar.charts}
        if sidecar.status == "failed":
            return "bad", "✕", "File unreadable"
        if verdicts == {"fail"}:
            return "bad", "✕", "Chart refused"
        if sidecar.status == "estimated":
            return "none", "?", "No chart yet"
        about_colour = [note for note in sidecar.warnings if note.code not in _ABOUT_EXPORTS]
        doubtful = bool(about_colour) or (sidecar.status == "calibrated" and "pass" not in verdicts)
        if sidecar.status == "calibrated":
            return ("warn", "!", "Chart usable") if doubtful else ("good", "✓", "Chart good")
        return ("warn", "!", "Inherited: check") if doubtful else ("good", "↳", "Inherited")

    @property
    def advice(self) -> list[str]:
        sidecar = self.sidecar
        notes = [note for chart in sidecar.charts for note in (*chart.reasons, *chart.hints)]
        notes += [note for note in sidecar.warnings if note.code != "chart_refused"]
        lines = [sidecar.error] if sidecar.error else [note.message for note in notes]
        return [f"{line[0].upper()}{line[1:]}." for line in dict.fromkeys(lines)]

    @property
    def frame(self) -> tuple[int, int, str]:
        """Return the upright width and height, and the transform that gets there."""
        info = self.sidecar.capture
        a, b, c, d = _TURNS[info.orientation]
        width, height = (
            (info.height, info.width) if info.orientation > 4 else (info.width, info.height)
        )
        return (
            width,
            height,
            f"matrix({a} {b} {c} {d} {width * (a + c < 0)} {height * (b + d < 0)})",
        )


def shown(tree: Tree, key: str) -> Shown:
    return Shown(key, tree.known[key].frame.when, tree.sidecar(key))


def in_order(frames: Sequence[Shown]) -> list[Shown]:
    return sorted(frames, key=lambda frame: order_of(frame.when, frame.key))


def pictures_of(tree: Tree, frame: Shown, side: int, rgb: Any = None) -> Pictures | None:
    if frame.sidecar.illuminant is None:
        return None
    light = tifffile.imread(tree.state_path(frame.key, ".illuminant.tif"))
    return Pictures(frame.sidecar, tree.analysis(frame.key), light, side, rgb)


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


@cache
def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("calibrator.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["lab_colour"] = lambda lab: css_colours(lab_to_xyz([lab]) @ XYZ_TO_SRGB.T)[
        0
    ]
    environment.filters["data_url"] = data_url
    environment.globals.update(mark=MARK, degrees=lambda a, b: float(angle_between(a, b)))
    return environment


def part(name: str) -> Callable[..., str]:
    return getattr(templates().get_template("parts.html").module, name)


def drift(frames: Sequence[Shown]) -> list[Plot]:
    """Plot what charts measured, for the camera that shot most of them."""
    measured = [f for f in frames if f.sidecar.status == "calibrated"]
    cameras = Counter(frame.sidecar.capture.camera for frame in measured)
    measured = [f for f in measured if f.sidecar.capture.camera == cameras.most_common(1)[0][0]]
    fits = [(f.when, f.name, f.sidecar.calibration) for f in measured if f.sidecar.calibration]
    whites = [
        Series(name, colour, [Mark(t, fit.white[c], file) for t, file, fit in fits], True)
        for name, colour, c in (("red / green", _RED, 0), ("blue / green", _BLUE, 2))
    ]
    exposure = [
        Series(
            "stops from full scale",
            _GREY,
            [Mark(t, fit.exposure_offset or 0, file) for t, file, fit in fits],
            True,
        )
    ]
    plots = (
        plot("White over time", "capture time", whites, 0.1, clock=True),
        plot("Exposure over time", "capture time", exposure, 1, clock=True),
    )
    return [drawn for drawn in plots if drawn]


def shoot_csv(frames: Sequence[Shown]) -> str:
    rows: list[Sequence[object]] = [
        (
            "file",
            "time",
            "status",
            "source",
            "verdict",
            "white_r",
            "white_b",
            "cct",
            "duv",
            "delta_e",
            "held_out_delta_e",
            "exposure_offset",
            "map_applied",
            "notes",
        )
    ]
    for frame in frames:
        sidecar, fit = frame.sidecar, frame.sidecar.calibration
        errors, time = fit and fit.delta_e, sidecar.capture.time
        start = (
            frame.name,
            time and time.isoformat(),
            sidecar.status,
            fit and fit.source,
            " ".join(c.verdict for c in sidecar.charts),
        )
        light = (*fit.white[::2], fit.cct, fit.duv) if fit else (None,) * 4
        quality = (
            errors and errors.mean,
            errors and errors.held_out_mean,
            fit and fit.exposure_offset,
        )
        rows.append(
            (
                *start,
                *light,
                *quality,
                sidecar.illuminant and sidecar.illuminant.applied,
                " ".join(frame.advice),
            )
        )
    return to_csv(rows)


def _write_csv(path: Path, frames: Sequence[Shown]) -> None:
    heading = shoot_csv([]).encode()
    if path.exists() and not path.read_bytes().startswith(heading):
        raise SettingsError(f"{path} exists and is not one of our tables: choose another name")
    with replacing(path, suffix=".part") as temporary:
        temporary.write_bytes(shoot_csv(frames).encode())


def write_report(
    folder: Path,
    page: Path,
    settings: Settings,
    stored_in: Path | None = None,
    csv: Path | None = None,
    progress: batch.Progress | None = None,
) -> int:
    """Report the sidecars as they stand, and return how many. Only captures without one are run."""
    check_replaceable(page)
    ((tree, members),) = open_trees([folder], settings, stored_in)
    keys = batch.keys_in(tree, members, {})
    if missing := [
        tree.base / key
        for key in keys
        if not tree.recall(key, any_version=True) or not Path(tree.sidecar_path(key)).exists()
    ]:
        list(
            batch.run(
                [folder] if len(missing) == len(keys) else missing,
                settings,
                stored_in,
                progress=progress,
            )
        )
        ((tree, _),) = open_trees([folder], settings, stored_in)
    frames = in_order(
        [
            shown(tree, key)
            for key in keys
            if tree.recall(key, any_version=True) and Path(tree.sidecar_path(key)).exists()
        ]
    )
    if not frames:
        raise SettingsError(f"{folder} holds no captures")
    with_charts = sum(bool(frame.sidecar.charts) for frame in frames)

    def pictures(frame: Shown) -> Pictures | None:
        among = with_charts if frame.sidecar.charts else len(frames)
        return pictures_of(tree, frame, 480 if among <= _FULL_SIZE_FRAMES else 160)

    def thumbnail(frame: Shown) -> str:
        small = pictures_of(tree, frame, 240 if len(frames) <= _FULL_SIZE_FRAMES else 128)
        return data_url(small.after()) if small else ""

    latest = next((frame for frame in frames[::-1] if frame.sidecar.charts), frames[-1])
    stream = (
        templates()
        .get_template("shoot.html")
        .stream(
            title=readable(tree.base.name),
            frames=frames,
            plots=drift(frames),
            pictures=pictures,
            thumbnail=thumbnail,
            first=latest,
        )
    )
    with replacing(page, suffix=".part") as temporary:
        stream.dump(str(temporary), "utf-8")
    if csv:
        _write_csv(csv, frames)
    return len(frames)


def tuning_page(tuned: "Tuned") -> str:
    lamps = tuned.tuning.lamps

    def series(
        name: str, colour: str, x: Callable[[Any], float], y: Callable[[Any], float]
    ) -> Series:
        return Series(
            name, colour, [Mark(x(lamp), y(lamp), lamp.name, not lamp.on_curve) for lamp in lamps]
        )

    def diagonal_entry(channel: int, lamp: Any) -> float:
        return lamp.ccm[channel][channel]

    def kelvin(lamp: Any) -> float:
        return lamp.kelvin

    diagonal = [
        series(name, colour, kelvin, partial(diagonal_entry, c))
        for c, (name, colour) in enumerate((("red", _RED), ("green", "#8fd18f"), ("blue", _BLUE)))
    ]
    plots = [
        plot(
            "AWB curve",
            "kelvin",
            [
                series("red / green", _RED, kelvin, lambda p: p.r),
                series("blue / green", _BLUE, kelvin, lambda p: p.b),
            ],
            0.1,
        ),
        plot(
            "Whites",
            "red / green",
            [series("blue / green", _GREY, lambda p: p.r, lambda p: p.b)],
            0.1,
        ),
        plot("Matrix diagonal", "kelvin", diagonal, 0.2),
    ]
    for temperature, flat in sorted(tuned.flats.items()):
        across = flat[np.arange(0, len(flat), 5), np.arange(0, len(flat), 5)]
        lines = [
            Series(
                name,
                colour,
                [Mark(100 * i / (len(across) - 1), float(v)) for i, v in enumerate(across[:, c])],
            )
            for c, (name, colour) in enumerate(
                (("red", _RED), ("green", "#8fd18f"), ("blue", _BLUE))
            )
        ]
        plots.append(
            plot(f"Lens shading at {temperature:.0f} K", "% along the diagonal", lines, 0.1)
        )
    return (
        templates()
        .get_template("tuning.html")
        .render(title=tuned.tuning.camera or "Tuning", tuned=tuned, plots=plots, readable=readable)
    )
