"""The script that a user would write: half-size rawpy, `cv2.mcc` and `cv2.ccm`, file after file."""

import sys

import cv2
import numpy as np
import rawpy


def find(bgr: np.ndarray, count: int = 1) -> list[cv2.mcc.CChecker]:
    detector = cv2.mcc.CCheckerDetector.create()
    detector.setColorChartType(cv2.mcc.MCC24)
    return list(detector.getListColorChecker()) if detector.process(bgr, count) else []


def calibrate(path: str) -> np.ndarray | None:
    if path.endswith(".jpg"):
        bgr = cv2.imread(path)
    else:
        with rawpy.imread(path) as raw:
            bgr = cv2.cvtColor(
                raw.postprocess(half_size=True, use_camera_wb=True), cv2.COLOR_RGB2BGR
            )
    for chart in find(bgr):
        patches = chart.getChartsRGB()[:, 1].reshape(24, 1, 3) / 255
        return cv2.ccm.ColorCorrectionModel(patches, cv2.ccm.COLORCHECKER_MACBETH).compute()
    return None


if __name__ == "__main__":
    for name in sys.argv[1:]:
        calibrate(name)
