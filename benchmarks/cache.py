"""What earlier runs learnt, as JSON files in the data folder."""

import hashlib
import json
from typing import Any

from folders import DATA

FOLDER = DATA / "results"


def recall(*key: object) -> Any:
    """The value remembered under an equal key, or None."""
    file = FOLDER / _file_name(key)
    return json.loads(file.read_text())["value"] if file.exists() else None


def remember(value: object, *key: object) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    file = FOLDER / _file_name(key)
    unfinished = file.with_suffix(".unfinished")
    unfinished.write_text(json.dumps({"key": repr(key), "value": value}))
    unfinished.replace(file)


def _file_name(key: object) -> str:
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16] + ".json"
