"""Time calibrator, the script that it replaces, and decoding alone, in one run.

    python benchmarks/speed.py [frame] [watch] [run] [apply] [exports] [lab] [large] [soak] [restart]

With no argument it runs the first six.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import frames
import numpy as np
import peer
import psutil
import rawpy

import calibrator
from calibrator.cli.display import table
from calibrator.export import FORMATS
from calibrator.export.job import Job
from calibrator.export.outputs import write_outputs
from calibrator.settings import load_settings
from calibrator.tree import Tree

Rows = Iterator[dict[str, object]]
OURS = [sys.executable, "-m", "calibrator"]
PEER = [sys.executable, peer.__file__]


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def command(*words: object, repeats: int = 1) -> float:
    return seconds(
        lambda: subprocess.run(list(map(str, words)), check=True, capture_output=True), repeats
    )


def peak_gigabytes(*words: object) -> float:
    """Of the largest process."""
    process = subprocess.Popen(
        list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    return os.wait4(process.pid, 0)[2].ru_maxrss / 2**20


def versus(what: str, ours: float, theirs: float, **more: float) -> dict[str, object]:
    return {"what": what, "ours": ours, "peer": theirs, "times faster": theirs / ours, **more}


def unpack(path: Path) -> None:
    with rawpy.imread(str(path)) as raw:
        raw.unpack()


def sample(scratch: Path, megapixels: float = 24, charts: int = 1, kind: str = "dng") -> Path:
    path = scratch / f"{megapixels}-{charts}-{kind}" / f"a.{'jpg' if kind == 'jpg' else 'dng'}"
    if path.exists():
        return path
    return (
        frames.write_jpeg(path, megapixels, charts)
        if kind == "jpg"
        else frames.write_dng(path, megapixels, charts, kind == "libraw")
    )


def copies(folder: Path, source: Path, count: int, stem: str = "") -> list[Path]:
    """Each copy is another capture, by the bytes after its end."""
    folder.mkdir(parents=True, exist_ok=True)
    paths, content = (
        [folder / f"{stem}{n:05}{source.suffix}" for n in range(count)],
        source.read_bytes(),
    )
    for path in paths:
        path.write_bytes(content + path.name.encode())
    return paths


def frame(scratch: Path) -> Rows:
    """The Python API, warm."""
    for megapixels, charts, kind in [
        (m, c, k) for m in (2, 24) for c in (1, 0) for k in ("dng", "jpg")
    ] + [(24, 1, "libraw"), (24, 0, "libraw")]:
        path = sample(scratch, megapixels, charts, kind)
        assert len(calibrator.calibrate(path).sidecar.charts) == charts
        floor = {} if kind == "jpg" else {"LibRaw's unpack": seconds(lambda p=path: unpack(p))}
        ours, theirs = (
            seconds(lambda p=path: calibrator.calibrate(p)),
            seconds(lambda p=path: peer.calibrate(str(p))),
        )
        yield versus(f"calibrate, {megapixels} MP {kind}, {charts} chart", ours, theirs, **floor)
    path = sample(scratch)
    theirs = seconds(lambda: peer.calibrate(str(path)))
    yield versus("detect, 24 MP", seconds(lambda: calibrator.detect(path)), theirs)
    yield versus("estimate, 24 MP", seconds(lambda: calibrator.estimate(path)), theirs)


@contextmanager
def watching(folder: Path) -> Iterator[psutil.Popen]:
    folder.mkdir(exist_ok=True)
    with psutil.Popen(
        [*OURS, "watch", folder], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as daemon:
        try:
            assert b"watching" in daemon.stderr.readline()
            yield daemon
        finally:
            daemon.terminate()


def wait_for(capture: Path) -> None:
    while not os.path.exists(f"{capture}.calib.json"):
        time.sleep(0.004)


def latency(folder: Path, source: Path, count: int = 7) -> float:
    times = []
    for path in copies(folder.parent / "incoming", source, count, source.parent.name):
        time.sleep(0.15)
        arrived = path.rename(folder / path.name)
        times.append(seconds(lambda p=arrived: wait_for(p), 1))
    return float(np.median(times))


def watch(scratch: Path) -> Rows:
    with watching(scratch / "watched"):
        for charts, kind in ((1, "dng"), (0, "dng"), (1, "libraw"), (0, "libraw"), (1, "jpg")):
            path = sample(scratch, 24, charts, kind)
            floor = {} if kind == "jpg" else {"LibRaw's unpack": seconds(lambda p=path: unpack(p))}
            ours, theirs = (
                latency(scratch / "watched", path),
                seconds(lambda p=path: peer.calibrate(str(p))),
            )
            yield versus(f"arrival to sidecar, 24 MP {kind}, {charts} chart", ours, theirs, **floor)


def run(scratch: Path) -> Rows:
    paths = copies(scratch / "24 frames", sample(scratch), 24)
    yield versus("run, 24 frames", command(*OURS, "run", paths[0].parent), command(*PEER, *paths))
    yield versus(
        "run, one frame, cold",
        command(*OURS, "run", paths[0], "--force", repeats=3),
        command(*PEER, paths[0], repeats=3),
    )
    yield {"what": "run, nothing to do", "ours": command(*OURS, "run", paths[0].parent, repeats=5)}
    yield {"what": "--help", "ours": command(*OURS, "--help", repeats=5)}


def apply(scratch: Path) -> Rows:
    path, out = sample(scratch, 24, 2), scratch / "applied"
    script = (
        "import rawpy, sys, tifffile\nfor name in sys.argv[2:]:\n"
        " tifffile.imwrite(sys.argv[1], rawpy.imread(name).postprocess(output_bps=16))"
    )
    paths = copies(scratch / "to apply", path, 6)
    assert calibrator.run(paths[0].parent)[0].sidecar.illuminant.applied
    for count in (1, 6):
        theirs = command(sys.executable, "-c", script, scratch / "peer.tif", *paths[:count])
        yield versus(
            f"apply with a map, {count} × 24 MP, cold",
            command(*OURS, "apply", *paths[:count], "--out", out),
            theirs,
        )
    for kind in ("tiff", "jpeg", "exr", "dng"):
        yield {
            "what": f"apply with a map, {kind}, warm",
            "ours": seconds(lambda k=kind: calibrator.apply(paths[0], out, format=k), 2),
        }
    yield {"what": "apply, peak GB", "ours": peak_gigabytes(*OURS, "apply", path, "--out", out)}


def exports(scratch: Path) -> Rows:
    (path,) = copies(scratch / "exports", sample(scratch, 24, 2), 1)
    calibrator.run(path, load_settings(export="none"))
    tree = Tree(path.parent, load_settings())
    tree.recall(path.name)
    result, analysis = tree.result(path.name), tree.analysis(path.name)
    for name in FORMATS:

        def write(name: str = name) -> None:
            folder = Path(tempfile.mkdtemp(dir=scratch))
            assert write_outputs(
                Job(path, folder, result, analysis, load_settings(export=name)), {}
            ).exports

        yield {"what": f"export {name}", "ours": seconds(write)}


def lab(scratch: Path) -> Rows:
    paths = copies(scratch / "lab", sample(scratch, 2), 10)
    yield versus(
        "tune, 10 × 2 MP",
        command(*OURS, "tune", paths[0].parent, "--out", scratch / "tuned"),
        command(*PEER, *paths),
    )
    yield versus("run, 10 × 2 MP", command(*OURS, "run", paths[0].parent), command(*PEER, *paths))
    yield {"what": "report, 10 captures", "ours": command(*OURS, "report", paths[0].parent)}


def large(scratch: Path) -> Rows:
    for megapixels in (24, 100, 240):
        path = sample(scratch, megapixels)
        calibrator.calibrate(sample(scratch, 2))
        ours, theirs = (
            seconds(lambda p=path: calibrator.calibrate(p), 1),
            seconds(lambda p=path: peer.calibrate(str(p)), 1),
        )
        yield versus(
            f"calibrate, {megapixels} MP",
            ours,
            theirs,
            **{"run's peak GB": peak_gigabytes(*OURS, "run", path)},
        )


def soak(scratch: Path) -> Rows:
    """2,000 small captures, one in a hundred with a chart, into a running daemon."""
    folder = scratch / "soak"
    with watching(folder) as daemon:
        for batch in range(4):

            def feed(batch: int = batch) -> None:
                charts = copies(folder, sample(scratch, 0.1), 5, f"{batch}a")
                for path in charts + copies(folder, sample(scratch, 0.1, 0), 495, f"{batch}b"):
                    wait_for(path)

            taken = seconds(feed, 1)
            memory = [process.memory_info().rss / 2**20 for process in (daemon, *daemon.children())]
            yield {
                "what": f"captures up to {500 * (batch + 1)}",
                "ours": taken,
                "daemon MB": memory[0],
                "workers MB": sum(memory[1:]),
            }
    yield {
        "what": "report of 2,000",
        "ours": command(*OURS, "report", folder),
        "page MB": (folder / "report.html").stat().st_size / 2**20,
    }


def restart(scratch: Path) -> Rows:
    """20,000 finished captures. They are links to one, so one analysis serves for all."""
    folder, source = scratch / "archive", sample(scratch, 0.1, 0)
    (first,) = copies(folder, source, 1)
    calibrator.run(folder)
    tree = Tree(folder, load_settings())
    analysis, names = tree.analysis(first.name), [f"link{n}.dng" for n in range(19999)]
    for name in names:
        os.link(first, folder / name)
    status = first.stat()
    for name in [first.name, *names]:
        tree.accept(name, analysis, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        tree.publish(name)
    os.sync()
    for place in (scratch / "empty", folder):
        started = time.perf_counter()
        with watching(place):
            ready = time.perf_counter() - started
            yield {
                "what": f"watch on {place.name}",
                "ready after": ready,
                "arrival to sidecar": latency(place, sample(scratch)),
            }


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (frame, watch, run, apply, exports, lab, large, soak, restart)
    }
    scratch = Path(tempfile.mkdtemp())
    try:
        for name in sys.argv[1:] or list(parts)[:6]:
            print(f"\n{name} (seconds)")
            table(list(parts[name](scratch)))
            sys.stdout.flush()
    finally:
        shutil.rmtree(scratch)
