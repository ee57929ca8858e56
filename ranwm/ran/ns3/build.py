"""Compiles the C++ in `program/` against the installed ns-3, once for each version of either."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from ransim_fast import InputError
from ranwm.runtime import progress

SOURCES = Path(__file__).parent / "program"
MODULES = ("lte", "core", "network", "internet", "mobility", "spectrum", "propagation")
STANDARDS = ("c++17", "c++20")  # ns-3.37 compiles only as the first, and 3.44 only as the second
HOW_TO_INSTALL = (
    "on Debian or Ubuntu, `apt-get install libns3-dev` brings both (docs/how-to/ns3.md)"
)


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "g++")


def installed_headers() -> str | None:
    """The path and age of ns-3's LTE header, if there is a compiler and it finds one."""
    if not shutil.which(_compiler()[0]):
        return None
    asked = [*_compiler(), "-x", "c++", "-E", "-M", "-MT", "", "-"]
    header = "#include <ns3/lte-vendor-specific-parameters.h>\n"
    found = subprocess.run(asked, input=header, capture_output=True, text=True)
    paths = [word for word in found.stdout.split() if "ns3/lte-vendor" in word]
    return f"{paths[0]} {os.stat(paths[0]).st_mtime_ns}" if paths else None


@cache
def program() -> Path:
    """The compiled program, from the user's cache folder if it is there."""
    headers = installed_headers()
    if headers is None:
        raise InputError(f"this needs ns-3 and a C++ compiler: {HOW_TO_INSTALL}")
    digest = hashlib.sha256(f"{_compiler()} {headers}".encode())
    for source in sorted(SOURCES.iterdir()):
        digest.update(source.read_bytes())
    path = user_cache_path("ranwm", ensure_exists=True) / f"ns3-{digest.hexdigest()[:16]}"
    if not path.exists():
        progress.note(f"compiling the ns-3 program, once, into {path.parent}")
        _compile(path)
    return path


def _compile(path: Path) -> None:
    libraries = [f"-lns3-{module}" for module in MODULES]
    failures = []
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        built = Path(folder) / path.name
        for standard in STANDARDS:
            flags = [f"-std={standard}", "-O2", str(SOURCES / "main.cc"), "-o", str(built)]
            result = subprocess.run(
                [*_compiler(), *flags, *libraries], capture_output=True, text=True
            )
            if not result.returncode:
                built.replace(path)
                return
            failures += [f"as {standard}:", *result.stderr.splitlines()[-6:]]
    raise InputError(
        "\n".join(["the ns-3 program did not compile; it is tested on 3.37", *failures])
    )
