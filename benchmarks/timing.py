"""Stopwatches and sample files for the speed and endurance benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL

import frames
import numpy as np
import peer
import psutil
import rawpy

Rows = Iterator[dict[str, object]]
Timed = Callable[[], float]  # does its work once, and returns the seconds
OURS = [sys.executable, "-m", "calibrator"]
PEER = [sys.executable, peer.__file__]


def call(work: Callable[..., object], *arguments: object, **options: object) -> Timed:
    def timed() -> float:
        started = time.perf_counter()
        work(*arguments, **options)
        return time.perf_counter() - started

    return timed


def command(*words: object) -> Timed:
    return call(subprocess.run, list(map(str, words)), check=True, capture_output=True)


def alone(what: str, timed: Timed, repeats: int = 3) -> dict[str, object]:
    return {"what": what, "ours": float(np.median([timed() for _ in range(repeats)]))}


def peak_gigabytes(*words: object) -> float:
    """Of a command and its workers together."""
    peak = 0
    with psutil.Popen(list(map(str, words)), stdout=DEVNULL, stderr=DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
            time.sleep(0.005)
    return peak / 2**30


def versus(what: str, ours: float, theirs: float, **more: float) -> dict[str, object]:
    return {"what": what, "ours": ours, "peer": theirs, "times faster": theirs / ours, **more}


def race(
    what: str, ours: Timed, theirs: Timed, repeats: int = 5, floor: Timed | None = None
) -> dict[str, object]:
    """Take turns, so that a busy moment slows all alike."""
    times = [[timed() for timed in (ours, theirs, floor) if timed] for _ in range(repeats)]
    we, they, *unpacking = np.median(times, 0).tolist()
    more = {"unpack": unpacking[0], "over unpack": we / unpacking[0]} if floor else {}
    return versus(what, we, they, **more)


def floor_of(path: Path) -> Timed | None:
    return None if path.suffix == ".jpg" else call(unpack, path)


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


@contextmanager
def watching(folder: Path) -> Iterator[psutil.Popen]:
    folder.mkdir(exist_ok=True)
    with psutil.Popen([*OURS, "watch", folder], stdout=DEVNULL, stderr=subprocess.PIPE) as daemon:
        try:
            assert b"watching" in daemon.stderr.readline()
            yield daemon
        finally:
            daemon.terminate()


def wait_for(capture: Path) -> None:
    while not os.path.exists(f"{capture}.calib.json"):
        time.sleep(0.004)


def arrival(folder: Path, source: Path) -> Timed:
    """From a new capture's arrival in a watched folder to its sidecar."""

    def timed() -> float:
        (path,) = copies(folder.parent / "incoming", source, 1, f"{time.time_ns()}-")
        os.sync()
        time.sleep(0.15)
        return call(wait_for, path.rename(folder / path.name))()

    return timed
