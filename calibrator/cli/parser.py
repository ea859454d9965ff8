"""The command line's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse
from pathlib import Path
from typing import Any

from calibrator import __version__
from calibrator.export import FORMATS

Parser = argparse.ArgumentParser


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return number


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_FLAG: dict[str, Any] = {"action": "store_const", "const": True}
# Options that are settings. A dot in `dest` is a section of the settings file.
_SETTINGS: dict[str, dict[str, Any]] = {
    "--jobs": {"metavar": "N", "help": "worker processes (default: one a core, at most 8)"},
    "--device": {"metavar": "auto|cpu|cuda|mps", "help": "where the networks run"},
    "--scheduler": {"metavar": "ADDRESS", "help": "analyse on a Dask cluster with shared storage"},
    "--encoding": {"metavar": "auto|srgb|linear|SPACE", "help": "how rendered files are encoded"},
    "--reference": {"metavar": "NAME|FILE", "help": "the chart's edition, or its measured colours"},
    "--model": {
        "dest": "fit.model",
        "metavar": "linear|root-polynomial|polynomial",
        "help": "the colour model",
    },
    "--charts": {
        "dest": "detection.charts",
        "metavar": "N",
        "help": "how many charts each frame holds",
    },
    "--corners": {
        "dest": "detection.given.corners",
        "metavar": "X,Y,X,Y,X,Y,X,Y",
        "help": "centres of the chart's corner patches",
    },
    "--chart-type": {
        "dest": "detection.given.type",
        "metavar": "NAME",
        "help": "the chart at --corners (default: classic)",
    },
    "--no-localiser": {
        "dest": "detection.localiser",
        "action": "store_const",
        "const": False,
        "help": "find charts by segmentation alone",
    },
    "--method": {
        "dest": "illuminant.method",
        "metavar": "NAME",
        "help": "the illuminant estimator (default: network)",
    },
    "--weights": {
        "dest": "illuminant.weights",
        "metavar": "FILE",
        "help": "your own illuminant network",
    },
    "--local": {"metavar": "auto|always|never", "help": "when the map is applied"},
    "--sheet": {
        "dest": "illuminant.sheet",
        "metavar": "FILE",
        "help": "a frame of a white sheet on this rig",
    },
    "--tuning": {"metavar": "FILE", "help": "a tuning.yaml, for frames without a chart"},
    "--calibration": {
        "dest": "inherit.calibration",
        "metavar": "NAME",
        "help": "a kept calibration, for frames before any chart",
    },
    "--export": {"metavar": "NAME,NAME", "help": f"from {', '.join(FORMATS)}; or none"},
    "--merge": {
        "dest": "converters.merge",
        **_FLAG,
        "help": "put our keys into sidecars that others wrote",
    },
    "--input-space": {
        "dest": "grading.input",
        "metavar": "SPACE",
        "help": "what grading files take",
    },
    "--space": {"dest": "grading.output", "metavar": "SPACE", "help": "what grading files give"},
}
_READING = ("--device", "--encoding")
_FINDING = (*_READING, "--charts", "--corners", "--chart-type", "--no-localiser")
_FITTING = (*_FINDING, "--reference", "--model")
_RESOLVING = (
    *_FITTING,
    "--jobs",
    "--scheduler",
    "--method",
    "--weights",
    "--local",
    "--sheet",
    "--tuning",
    "--calibration",
)
_EXPORTING = (*_RESOLVING, "--export", "--merge", "--input-space", "--space")
SETTING_PREFIX = "setting."


def _command(
    group: Any, name: str, does: str, handler: str, settings: tuple[str, ...] = ()
) -> Parser:
    parser: Parser = group.add_parser(
        name, help=does, description=f"{does[0].upper()}{does[1:]}.", allow_abbrev=False
    )
    parser.set_defaults(handler=handler)
    section = parser.add_argument_group("settings")
    section.add_argument(
        "--config",
        metavar="FILE",
        help="a YAML file, or ready settings such as studio, lab or ingest",
    )
    for flag in settings:
        options = _SETTINGS[flag]
        section.add_argument(
            flag, **options | {"dest": SETTING_PREFIX + options.get("dest", flag[2:])}
        )
    parser.add_argument(
        "--debug", action="store_true", help="show tracebacks and decoders' messages"
    )
    return parser


def _out(parser: Parser, does: str, **options: Any) -> None:
    options.setdefault("metavar", "DIR")
    parser.add_argument("--out", type=Path, help=does, **options)


def _json(parser: Parser, does: str = "print JSON lines") -> None:
    parser.add_argument("--json", action="store_true", help=does)


def _add_shoot_commands(commands: Any) -> None:
    demo = _command(
        commands,
        "demo",
        "make a small shoot, calibrate it, and say where the pictures are",
        "shoots:demo",
        ("--device", "--jobs", "--export"),
    )
    _out(demo, "where it goes (default: calibrator-demo)", default=Path("calibrator-demo"))

    run = _command(commands, "run", "calibrate files and folders once", "shoots:run", _EXPORTING)
    run.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    watch = _command(
        commands,
        "watch",
        "calibrate a folder's captures as they arrive, until stopped",
        "shoots:watch",
        _EXPORTING,
    )
    watch.add_argument("folder", type=Path, metavar="FOLDER")
    watch.add_argument("--serve", action="store_true", help="show the live report in a browser")
    watch.add_argument(
        "--port", type=int, default=8765, help="for --serve; 0 takes any free one (default: 8765)"
    )
    for parser in (run, watch):
        _out(parser, "write sidecars here, not beside the captures")
        parser.add_argument("--force", action="store_true", help="also do what is up to date")
        _json(parser, "print events as JSON lines")

    detect = _command(
        commands, "detect", "find charts, and store nothing", "files:detect", (*_FINDING, "--jobs")
    )
    detect.add_argument(
        "--overlay", type=Path, metavar="DIR", help="draw what was found, and where it is sampled"
    )
    _json(detect, "print a JSON line a file")
    estimate = _command(
        commands,
        "estimate",
        "estimate the illuminant map from the picture alone",
        "files:estimate",
        (*_READING, "--jobs", "--method", "--weights"),
    )
    _out(estimate, "where the maps go", required=True)
    apply = _command(commands, "apply", "write corrected pictures", "files:apply", _RESOLVING)
    _out(apply, "where the pictures go", required=True)
    apply.add_argument(
        "--format", default="tiff", metavar="tiff|exr|dng|jpeg", help="default: tiff"
    )
    apply.add_argument(
        "--space", metavar="srgb|acescg|...", help="default: srgb, and acescg for exr"
    )
    apply.add_argument(
        "--match-exposure", action="store_true", help="give the chart its reference lightness"
    )
    for parser in (detect, estimate, apply):
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")

    report = _command(
        commands, "report", "write a shoot's report as one HTML file", "shoots:report", _EXPORTING
    )
    report.add_argument("folder", type=Path, metavar="FOLDER")
    _out(report, "the page, or its folder (default: FOLDER/report.html)", metavar="FILE|DIR")
    report.add_argument(
        "--csv",
        type=Path,
        nargs="?",
        const=Path(),
        metavar="FILE",
        help="write a table too (default: beside the page)",
    )
    report.add_argument(
        "--sidecars", type=Path, metavar="DIR", help="the --out that the shoot was run with"
    )


def _add_curation_commands(commands: Any) -> None:
    listing = _command(
        commands, "calibrations", "list a shoot's calibrations", "curation:calibrations"
    )
    _json(listing)
    revoke = _command(commands, "revoke", "stop using a calibration", "curation:revoke", _EXPORTING)
    revoke.add_argument("--undo", action="store_true", help="use it again")
    keep = _command(
        commands, "keep", "keep a calibration under a name, for another day", "curation:keep"
    )
    keep.add_argument("--force", action="store_true", help="replace one of that name")
    pin = _command(
        commands,
        "pin",
        "give some frames a calibration, whatever the rules say",
        "curation:pin",
        _EXPORTING,
    )
    unpin = _command(
        commands,
        "unpin",
        "let the rules choose for these frames again",
        "curation:unpin",
        _EXPORTING,
    )
    for parser in (listing, revoke, keep):
        parser.add_argument("folder", type=Path, metavar="FOLDER")
    for parser in (revoke, keep, pin):
        parser.add_argument(
            "name",
            metavar="CALIBRATION",
            help="its id or its chart frame" + ", or a kept name" * (parser is pin),
        )
    keep.add_argument("new_name", metavar="NAME")
    for parser in (pin, unpin):
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH")
    for parser in (listing, revoke, keep, pin, unpin):
        _out(parser, "the --out that the shoot was run with")
    install = _command(
        commands,
        "install",
        "copy a shoot's profiles to where a program looks for them",
        "curation:install",
    )
    install.add_argument(
        "program", type=str.lower, choices=("lightroom", "captureone", "darktable", "resolve")
    )
    install.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    _out(install, "another folder than the program's standard one")


def _add_lab_commands(commands: Any) -> None:
    tune = _command(
        commands,
        "tune",
        "make a camera's AWB curve, matrices and shading tables",
        "lab:tune",
        (*_FITTING, "--jobs", "--scheduler"),
    )
    _out(tune, "where the tuning goes", required=True)
    tune.add_argument(
        "--sensor-file",
        type=Path,
        metavar="FILE",
        help="the sensor's own tuning file, to merge into",
    )
    tune.add_argument(
        "--target",
        choices=("bcm2835", "pisp"),
        default="bcm2835",
        help="without --sensor-file (default: bcm2835)",
    )

    kinds = commands.add_parser("evaluate", help="measure accuracy").add_subparsers(
        required=True, metavar="WHAT"
    )
    detection = _command(
        kinds,
        "detection",
        "score the detector on labelled photos or fresh renders",
        "lab:detection",
        ("--device", "--no-localiser"),
    )
    detection.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="labelled photos or, with --renders, backgrounds",
    )
    detection.add_argument("--labels", type=Path, metavar="FILE", help="default: FOLDER.json")
    detection.add_argument(
        "--degrade",
        choices=("shrunk", "blurred", "dark", "camera-rgb"),
        help="spoil each photo first",
    )
    detection.add_argument(
        "--renders",
        type=positive,
        metavar="N",
        help="render N scenes over the backgrounds kept out of training",
    )
    detection.add_argument(
        "--style",
        choices=("paper", "rough"),
        default="paper",
        help="of the renders (default: paper)",
    )
    colour = _command(
        kinds,
        "colour",
        "score the fit on simulated raws, off the chart",
        "lab:colour",
        ("--device", "--model"),
    )
    colour.add_argument(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="rawtoaces-data's cameras/ and reflectances_190.json",
    )
    colour.add_argument(
        "--cameras", type=positive, default=13, metavar="N", help="how many (default: 13)"
    )
    illuminant = _command(
        kinds,
        "illuminant",
        "score illuminant estimators on data sets",
        "lab:illuminant",
        (*_READING, "--weights"),
    )
    illuminant.add_argument("sets", nargs="+", type=Path, metavar="SET")
    illuminant.add_argument(
        "--split", choices=("train", "val", "test"), default="test", help="of LSMI (default: test)"
    )
    _out(illuminant, "draw maps and branch weights here")
    awb = _command(
        kinds,
        "awb",
        "score a camera's white balance against the charts in its captures",
        "lab:awb",
        (*_FITTING, "--weights"),
    )
    awb.add_argument(
        "--limit",
        action="append",
        default=[],
        metavar="[METHOD:]STATISTIC=DEGREES",
        help="exit 1 above this, under any lamp; for example mean=3",
    )
    for parser in (tune, awb):
        parser.add_argument("folder", type=Path, metavar="FOLDER")
        parser.add_argument(
            "--manifest",
            type=Path,
            metavar="FILE",
            help="each frame's lamp (default: FOLDER/manifest.csv)",
        )
    for parser in (illuminant, awb):
        parser.add_argument(
            "--methods",
            "--method",
            type=names,
            metavar="NAME,FILE",
            help="estimators or weights files (default: all)",
        )
    for parser in (detection, colour, illuminant, awb):
        _json(parser)

    networks = commands.add_parser("train", help="train a network").add_subparsers(
        required=True, metavar="NETWORK"
    )
    localiser = _command(
        networks,
        "localiser",
        "train the chart localiser on rendered scenes",
        "training:localiser",
        ("--device", "--jobs"),
    )
    localiser.add_argument(
        "data", type=Path, metavar="BACKGROUNDS", help="a folder of ordinary photos"
    )
    lights = _command(
        networks,
        "illuminant",
        "train an illuminant network",
        "training:illuminant",
        (*_READING, "--jobs"),
    )
    lights.add_argument("data", type=Path, metavar="SET")
    lights.add_argument(
        "--preset",
        choices=("paper", "lsmi-u", "one-net", "shipped"),
        default="paper",
        help="default: paper",
    )
    lights.add_argument("--width", type=positive, help="channels of the first layer")
    lights.add_argument(
        "--layers", type=int, choices=(4, 8, 12, 16), help="convolutions on the way down each U-Net"
    )
    lights.add_argument(
        "--scales",
        type=lambda text: tuple(map(positive, names(text))),
        metavar="N,N",
        help="one branch for each",
    )
    lights.add_argument("--no-attention", action="store_true", help="average the branches")
    lights.add_argument("--epochs", type=positive, default=600, help="default: 600")
    lights.add_argument(
        "--relight",
        type=Path,
        metavar="SPECTRAL",
        help="relight .npz thumbnails across these cameras",
    )
    lights.add_argument(
        "--backgrounds", type=Path, metavar="DIR", help="with --relight: ordinary photos to add"
    )
    lights.add_argument(
        "--tabletops",
        type=int,
        default=12000,
        metavar="N",
        help="with --relight: rendered still lifes to add, with a quarter as many flat lays",
    )
    lights.add_argument("--start-from", type=Path, metavar="FILE", help="weights to start from")
    for parser in (illuminant, lights):
        parser.add_argument(
            "--black-level", type=float, metavar="COUNTS", help="of LSMI as published"
        )
    for parser in (localiser, lights):
        _out(
            parser,
            "the weights; calling again goes on from its checkpoint",
            required=True,
            metavar="FILE",
        )
        parser.add_argument("--steps", type=positive, help="how long to train")
        parser.add_argument("--batch", type=positive, help="pictures a step")


def build_parser() -> Parser:
    parser = Parser(
        prog="calibrator",
        description="Colour calibration from charts.",
        epilog="Exit status: 0 all done, 1 some file failed, 2 wrong call or settings.",
    )
    parser.add_argument("--version", action="version", version=f"calibrator {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for add in (_add_shoot_commands, _add_curation_commands, _add_lab_commands):
        add(commands)
    return parser
