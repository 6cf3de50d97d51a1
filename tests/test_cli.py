"""`snn run` and `snn info`, as users start them."""

import json
import os
import pty
import subprocess

import pytest

from tests import jobs

SMALL = ["-m", "snn", "run", "microcircuit", "--scale", "0.02", "--warmup", "20", "--time", "30", "--backend", "cpu"]
KEYS = {
    "neurons", "synapses", "ranks", "backend", "exchange", "memory_level", "build_s", "real_time_factor", "rate_hz",
    "rates_hz", "digest", "images", "device_bytes", "host_bytes", "timers_s",
}  # fmt: skip


def test_json_is_one_object_and_the_log_is_plain():
    alone = jobs.python(*SMALL, "--json")
    two = json.loads(
        jobs.python(*SMALL, "--json", "--exchange", "point-to-point", "--memory-level", "0", ranks=2).stdout
    )
    one = json.loads(alone.stdout)
    assert one.keys() >= KEYS
    assert all(one[key] == two[key] for key in ("neurons", "synapses", "digest", "rates_hz"))
    assert (two["ranks"], two["exchange"], two["memory_level"], one["images"]) == (2, "point-to-point", 0, 0)
    assert two["exchanges"] == 50 / 0.2  # the shortest delay, and a step for which input does not move the potential
    assert "run: 30 of 30 ms" in alone.stderr
    assert "\x1b" not in alone.stderr


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    done = subprocess.run(
        jobs.command(*SMALL), env=jobs.environment(TERM="xterm"), stdout=subprocess.PIPE, stderr=theirs, text=True
    )
    assert "100%" in os.read(ours, 1 << 16).decode(errors="replace")
    assert "real-time factor" in done.stdout
    os.close(ours), os.close(theirs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["balnced"], "Did you mean 'balanced'"),
        (["balanced", "--scale", "-1"], "scale must be above 0"),
        (["balanced", "--time", "0.25"], "--time 0.25 ms is not a multiple"),
        (["microcircuit", "--plastic"], "cannot be built with --plastic"),
    ],
)
def test_errors_come_without_a_traceback(arguments, message):
    done = jobs.python("-m", "snn", "run", *arguments, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_info_names_each_ranks_gpu_and_mpi(emulator):
    ranks = json.loads(jobs.python("-m", "snn", "info", "--json", ranks=2).stdout)["ranks"]
    assert [rank["backend"] for rank in ranks] == ["cuda", "cuda"]
    assert ranks[0]["gpu"] != ranks[1]["gpu"]
    assert "MPI" in ranks[1]["mpi"]
