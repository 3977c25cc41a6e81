"""What importing and using the package brings in."""

import subprocess
import sys
from pathlib import Path

import treedump

EXAMPLES = Path(__file__).parents[1] / "examples"

WITHOUT_TRAINING_LIBRARIES = """
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys(["sklearn", "xgboost", "lightgbm", "catboost", "onnxruntime", "scipy"]))
import treedump
for path in Path(sys.argv[1]).glob("credit*.*"):
    if path.suffix != ".csv":
        print(treedump.load(path).predict(path.with_name("credit.csv")).shape)
"""


def test_every_public_name_exists():
    assert all(callable(getattr(treedump, name)) for name in treedump.__all__)


def test_every_format_is_scored_without_its_library():
    command = [sys.executable, "-c", WITHOUT_TRAINING_LIBRARIES, EXAMPLES]
    assert subprocess.check_output(command, text=True).splitlines() == ["(1000, 2)"] * 4
