"""A test that takes `backend` or `cuda` is run on the CPU, on the emulated GPU and on a real one."""

import importlib.util
import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, Phase, settings

from snn.backends.choice import count_gpus
from tests.jobs import EMULATOR

settings.register_profile(
    "snn",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("snn")

os.environ["SNN_MULTI_AREA_URL"] = "offline:"  # no test may download the multi-area model's real data

ON_CUDA = ["emulator", pytest.param("gpu", marks=pytest.mark.gpu)]
_stand_ins = {}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        gpus, reason = count_gpus()
        if not gpus:
            pytest.skip(f"needs a GPU ({reason})")


def _stand_in(name, file):
    if name not in _stand_ins:
        specification = importlib.util.spec_from_file_location(name, EMULATOR / file)
        _stand_ins[name] = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(_stand_ins[name])
    return _stand_ins[name]


@pytest.fixture
def emulator(monkeypatch):
    """Puts the emulator in CuPy's place, for this process and those that it starts."""
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("the emulator needs g++ on Linux")
    monkeypatch.setitem(sys.modules, "cupy", _stand_in("cupy", "cupy/__init__.py"))
    monkeypatch.setitem(sys.modules, "cupyx", _stand_in("cupyx", "cupyx.py"))
    monkeypatch.setenv("PYTHONPATH", str(EMULATOR), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return sys.modules["cupy"]


def _backend(request):
    if request.param == "emulator":
        request.getfixturevalue("emulator")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(params=["cpu", *ON_CUDA])
def backend(request):
    return _backend(request)


@pytest.fixture(params=ON_CUDA)
def cuda(request):
    return _backend(request)


@pytest.fixture
def nest(monkeypatch):
    """NEST, freshly reset."""
    monkeypatch.setenv("PYNEST_QUIET", "1")
    nest = pytest.importorskip("nest")
    nest.ResetKernel()
    nest.verbosity = nest.VerbosityLevel.ERROR
    return nest
