"""`python -m snn.nestgpu script.py [arguments]` runs a script that says `import nestgpu`."""

import runpy
import sys
from pathlib import Path

import snn.nestgpu

USAGE = "Usage: python -m snn.nestgpu script.py [arguments]\nRuns a NEST GPU script on snn."


def main() -> None:
    if sys.argv[1:2] in (["-h"], ["--help"]):
        return print(USAGE)
    if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
        sys.exit(f"There is no script {sys.argv[1]!r}.\n{USAGE}" if sys.argv[1:] else USAGE)
    sys.modules["nestgpu"] = snn.nestgpu
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))  # as when Python runs the script
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
