import csv
import http.client
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import CORNERS, SIZE, Daemon, cli, frame, needs, raw, sidecar, until

HOSTILE = "<img src=x onerror=document.title='run'>.dng"
pytestmark = needs("chromium")
expect.set_options(timeout=60000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


def test_the_report_is_one_file_in_which_names_stay_text(shoot, page):
    raw(shoot / HOSTILE)
    raw(shoot / "b.dng", frame("A", chart=False), 1)
    Image.new("RGB", (64, 64), "grey").save(shoot / "=1+1.jpg")
    (shoot / "empty.jpg").touch()
    assert cli("report", shoot, "--csv") == 0
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((shoot / "report.html").as_uri())
    expect(page.locator(".detail:visible h2")).to_contain_text(HOSTILE)
    expect(page.locator(".detail:visible .patch")).to_have_count(24)
    page.locator(".card[title='b.dng']").click()
    expect(page.locator(".detail:visible")).to_contain_text(
        f"The colour comes from the chart in {HOSTILE}"
    )
    assert page.title() == "shoot · calibrator"
    assert [url for url in requests if not url.startswith("data:")] == [
        (shoot / "report.html").as_uri()
    ]
    rows = {
        row["file"]: row["status"]
        for row in csv.DictReader((shoot / "report.csv").open(encoding="utf-8-sig"))
    }
    assert rows == {
        HOSTILE: "calibrated",
        "b.dng": "inherited",
        "'=1+1.jpg": "estimated",
        "empty.jpg": "failed",
    }


def test_the_live_page(shoot, page):
    with Daemon(
        shoot, "--serve", "--port", 0, "--charts", 0
    ) as daemon:  # so that it finds no chart
        port = int(re.search(r"127.0.0.1:(\d+)", daemon.said)[1])
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#banner")).to_contain_text("Waiting")
        product = raw(shoot / "b.dng", frame("A", chart=False), 1)
        expect(page.locator("#banner")).to_contain_text("No chart yet")
        raw(shoot / HOSTILE, orientation=6)
        expect(page.locator("#open h2")).to_contain_text(HOSTILE)

        page.get_by_text("mark its corners").click()
        box = page.locator("#canvas image").bounding_box()
        for x, y in (CORNERS[[1, 2, 3, 0]] + 3) / SIZE:  # shown turned a quarter clockwise
            page.mouse.click(box["x"] + (1 - y) * box["width"], box["y"] + x * box["height"])
        expect(page.locator("#banner")).to_contain_text("Chart good")
        until(lambda: sidecar(product)["status"] == "inherited")
        np.testing.assert_allclose(
            sidecar(shoot / HOSTILE)["charts"][0]["corner_patch_centres"], CORNERS, atol=1.5
        )
        assert page.title() == "shoot · calibrator"

        def status(method, path, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request(method, path, "null" if method == "POST" else None, headers)
            return connection.getresponse().status

        corners = f"/corners/{page.locator('#open article').get_attribute('id')}"
        token = {"X-Token": page.locator("script").get_attribute("data-token")}
        assert status("GET", "/", Host="elsewhere.example") == 403
        assert status("GET", f"/large/../{daemon.log.name}") == status("GET", "/b.dng") == 404
        assert status("POST", corners, Origin=f"http://127.0.0.1:{port}") == 403
        assert status("POST", corners, Origin="http://elsewhere.example", **token) == 403
    expect(page.locator("#banner")).to_contain_text("Not watching")
