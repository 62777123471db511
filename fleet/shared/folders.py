"""Where Muster keeps what it has fetched and built."""

import os
from pathlib import Path

import platformdirs


def cache_directory() -> Path:
    return Path(os.environ.get("MUSTER_CACHE_DIR") or platformdirs.user_cache_dir("muster")).expanduser().absolute()
