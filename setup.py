"""Finds the packages: `comm`, `connectivity` and `models` are linked into `snn`."""

from pathlib import Path

from setuptools import find_namespace_packages, setup

if not Path("snn/comm").is_dir():  # a checkout without symlinks would build half a wheel
    raise SystemExit("snn/comm must be a symlink: clone with `git clone -c core.symlinks=true`")

setup(
    packages=find_namespace_packages(include=["snn", "snn.*"], exclude=["*.__pycache__"]),
    package_data={"": ["*.cu", "*.html", "py.typed"]},
)
