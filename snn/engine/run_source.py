"""Puts the source of the GPU's step loop together for a set of models. It needs no GPU."""

from importlib import resources

from snn.backends.cuda_code import program_text
from snn.connectivity import synapses
from snn.engine import common
from snn.engine.records import LANES
from snn.memo import memo
from snn.models.layout import layout_of
from snn.models.model import Neuron
from snn.portable.language import Widths
from snn.portable.translate import Program

KERNELS = ("tile", "ring", "queue")
POOL_BYTES = 6 * 1024
SEGMENT_BYTES = 32

CALLED = (
    synapses.cell_of, synapses.delay_of, synapses.derived_weight, synapses.in_units,
    common.emit, common.level_at, common.link_of, common.poisson_bits, common.poisson_count,
    common.sample_row, common.sent_by, common.tile_part, common.wrapped,
)  # fmt: skip


def static_shared_bytes(block: int) -> int:
    """At least what the kernel declares, which leaves the rest of a block's shared memory for the ring."""
    return block // 2 * SEGMENT_BYTES + POOL_BYTES + 256


@memo
def run_source(
    models: tuple[type[Neuron], ...], widths: Widths, kernel: str, block: int, resident: bool, storages: frozenset[int]
) -> str:
    """No size or parameter is in the text, so that a sweep compiles nothing."""
    program, structs = Program(widths), []
    for function in CALLED:
        program.add(function)
    layouts = [layout_of(model) for model in models]
    for number, layout in enumerate(layouts):
        structs.append(
            f"struct Model{number} {{\n"
            f"  static constexpr int STATES = {len(layout.states)}, CONSTANTS = {len(layout.constants)}, "
            f"PORTS = {len(layout.ports)}, LAG = {layout.model.lag};\n"
            f"  static PORTABLE void receive(f32* values) {{ {program.add(layout.receive).name}(values); }}\n"
            f"  static PORTABLE i32 step(f32* values) {{ return {program.add(layout.step).name}(values); }}\n}};\n"
        )
    constants = {name.upper(): number for number, name in enumerate(KERNELS)} | {
        "STRATEGY": KERNELS.index(kernel), "BLOCK": block, "SEGMENTS": block // 2, "POOL_BYTES": POOL_BYTES,
        "LANES": LANES, "RESIDENT": resident, "MODELS": len(models), "MOST_VALUES": max(len(x.names) for x in layouts),
        "CONSTANT": synapses.CONSTANT, "STORED": synapses.STORED, "DERIVED": synapses.DERIVED,
        "HAS_STORED": synapses.STORED in storages, "HAS_DERIVED": synapses.DERIVED in storages,
    }  # fmt: skip
    return "\n".join(
        [
            program_text(program),
            *structs,
            *(f"constexpr int {name} = {int(value)};" for name, value in constants.items()),
            "#define EACH_MODEL(DO) " + " ".join(f"DO({number}, Model{number})" for number in range(len(models))),
            resources.files("snn.engine").joinpath("run.cu").read_text(encoding="utf-8"),
        ]
    )
