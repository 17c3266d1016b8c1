"""Fetch a file of the catalogue into the cache, once."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from misspec._errors import InputError, require
from misspec._progress import progress
from misspec.data.datasets._disk import cache_folder
from misspec.data.datasets.readers._catalogue import Download

_TIMEOUT_SECONDS = 30
# Before each further try. A server may ask for a longer pause, up to the limit.
_PAUSES, _LONGEST_PAUSE = (1.0, 2.0, 4.0, 8.0), 120.0


def fetch(name: str, download: Download) -> Path:
    require("torch", "pooch")
    import pooch

    folder = cache_folder("downloads") / name
    fetcher = pooch.create(
        folder, "", registry={download.name: f"md5:{download.md5}"}, urls={download.name: download.url}
    )
    # Zenodo throttles clients that do not name themselves.
    options = {"headers": {"User-Agent": f"misspec/{version('misspec')}"}, "timeout": _TIMEOUT_SECONDS}
    with progress(f"Fetching {download.name}") as advance:
        tries = 0
        while True:
            tries += 1
            try:
                downloader = pooch.HTTPDownloader(_ByteCounter(advance), chunk_size=2**20, **options)
                return Path(fetcher.fetch(download.name, downloader=downloader))
            # The errors of requests are OSErrors, and pooch raises ValueError for a wrong checksum.
            except (OSError, ValueError) as error:
                asked = _pause_asked(error)
                if asked is None or asked > _LONGEST_PAUSE or tries > len(_PAUSES):
                    effort = f" in {tries} tries" if tries > 1 else ""
                    when = f" in {asked:,.0f} s, as the server asks" if asked else ""
                    raise InputError(
                        f"{name}: {download.url} could not be downloaded{effort}: {str(error).rstrip('.')}. Try "
                        f"again{when}, put that file in {folder} yourself, or give the path of a copy in place of the "
                        "name."
                    ) from None
            pause = max(asked, _PAUSES[tries - 1])
            advance(0, f"trying again in {pause:.0f} s")
            time.sleep(pause)


def _pause_asked(error: Exception) -> float | None:
    """The seconds that the server wants before another try, often 0; None if trying again would not help."""
    from requests import exceptions
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        if error.response.status_code not in (408, 429, *range(500, 600)):
            return None
        try:
            return Retry().parse_retry_after(error.response.headers.get("Retry-After", "0"))
        except InvalidHeader:
            return 0.0
    broken = exceptions.ConnectionError, exceptions.ChunkedEncodingError, exceptions.Timeout
    return 0.0 if isinstance(error, broken) else None


@dataclass
class _ByteCounter:
    """Our progress bar, in the form of tqdm's that pooch expects."""

    advance: Callable[..., None]
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        self.advance(0, f"{min(self.done, self.total) / 1e6:,.0f} of {self.total / 1e6:,.0f} MB")

    def reset(self) -> None:
        self.done = 0

    close = reset
