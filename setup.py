"""Builds the Cython engine.

RANSIM_CHECKED=1 turns every bounds check on, and RANSIM_CHECKED=sanitized adds ASan and UBSan.
"""

import os
import sys
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

MODE = os.environ.get("RANSIM_CHECKED", "0")
CHECKED = MODE != "0"

# No -march, so a wheel runs on any CPU, and no -ffast-math, which would alter the whole process.
flags = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
flags += ["-fno-wrapv"]  # undoes Python's own flag, which slows every indexed loop
# GCC would unroll short loops of a fixed length before it vectorised them. Clang ignores these.
flags += ["--param=max-completely-peel-times=4", "--param=unroll-jam-max-unroll=1"]
sanitizers = ["-fsanitize=address,undefined,float-cast-overflow"] * (MODE == "sanitized")
if sanitizers:
    flags += [*sanitizers, "-fno-sanitize-recover=all", "-O1", "-g"]
elif CHECKED:
    flags += ["-fsanitize=bounds", "-fsanitize-undefined-trap-on-error"]

engine = Extension(
    "ransim_fast._core.engine",
    ["ransim_fast/_core/engine.pyx"],
    depends=glob("ransim_fast/_core/*.pxd"),
    define_macros=[("RANSIM_CHECKED", str(int(CHECKED)))],
    extra_compile_args=[] if sys.platform == "win32" else flags,
    extra_link_args=sanitizers,
)
setup(
    ext_modules=cythonize(
        [engine],
        build_dir="build/checked" if CHECKED else "build/fast",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"force": True}},  # never reuse the other build's objects
)
