"""A user's text file, gzipped or not, read up to a limit."""

import gzip
import re
import zlib
from pathlib import Path

from ransim_fast.errors import InputError

# What users bring that no reader takes, by how it opens.
FOREIGN_FORMATS = {
    "GPX": r"(<[?!][^>]*>\s*)*<(\w+:)?gpx\b",
    "KML": r"(<[?!][^>]*>\s*)*<(\w+:)?kml\b",
    "TCX": r"(<[?!][^>]*>\s*)*<TrainingCenterDatabase\b",
    "NMEA": r"\$G[A-Z]{4},",
    "GeoJSON": r'(?s)\{.*"type"\s*:\s*"(Feature|LineString)',
    "JSON lines": r'\[?\{\s*".*\}\]?[ \t]*\n\s*\[?\{',
    "JSON": r'\[?\s*\{\s*"|\[\s*\[',
}


def refuse_foreign(text: str, wanted: str, **more_formats: str) -> None:
    for name, opening in (FOREIGN_FORMATS | more_formats).items():
        if re.match(opening, text[:10_000].lstrip()):
            raise InputError(f"this is {name}, which is not read; convert it to {wanted}")


def read_text(path: Path, limit_bytes: int) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if not (too_large := path.stat().st_size > limit_bytes):
            with opener(path, "rt", encoding="utf-8-sig") as file:
                text = file.read(limit_bytes + 1)
    except UnicodeDecodeError:
        raise InputError(
            "the file is not UTF-8 text; save it as UTF-8, or if it is gzipped, end its name in .gz"
        ) from None
    except EOFError, zlib.error:
        raise InputError("the gzip stream is cut off or damaged") from None
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror or error}") from None
    if too_large or len(text) > limit_bytes:
        raise InputError(f"the file is larger than the limit of {limit_bytes >> 20} MiB unpacked")
    return text
