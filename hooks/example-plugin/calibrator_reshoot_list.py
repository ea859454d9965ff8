"""An example hook: list refused charts and unreadable files in `reshoot.txt` beside their sidecars.

`pip install ./hooks/example-plugin` turns it on.
"""

from pathlib import Path
from typing import Any


def on_event(event: dict[str, Any]) -> None:
    """Raising makes calibrator try again later. An event can come twice, with the same id."""
    if event["event"] in ("chart_refused", "failed"):
        with Path(event["sidecar"]).with_name("reshoot.txt").open("a", encoding="utf-8") as listing:
            print(f"{Path(event['file']).name}: {event['message']}", file=listing)
