"""Read ONNX graphs around TreeEnsembleClassifier, TreeEnsembleRegressor and TreeEnsemble.

`proto` decodes the file, and `graph` runs its operators on formulas in place of numbers (see `trace`). What
comes before the trees becomes preprocessing, and what comes after them becomes output steps. The table in
`graph` lists the operators that are followed; any other stops prediction, and is named.

Where the specification and ONNX Runtime differ, the model gives ONNX Runtime's answers, and records the
difference for the audit. Where the runtime's answer depends on its optimisations, the graph is refused.
The differences are these. ONNX Runtime:

- skips every `post_transform` but PROBIT where there is one target;
- gives `[1 - s, s]` for two classes with one score s if no leaf is negative, and else `[-s, s]`;
  there it skips SOFTMAX;
- takes TreeEnsemble's `post_transform` 1 for LOGISTIC and 2 for SOFTMAX, the reverse of the specification;
- sends a missing value down the true branch of BRANCH_NEQ;
- gives 0, without the base value, for a target that a row's leaves leave out.

treedump departs from ONNX Runtime in three cases. It does not truncate a fraction before a BRANCH_MEMBER
test. It refuses labels in the two-class forms where they need not follow the scores. And for CatBoost's
binary graph it gives the real classes, where the runtime gives 0 or 1.
"""

import re

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

# Protobuf has no magic. A model starts with its small IR version, and then the tag of another of its fields.
_START = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42\x72]")


def recognises(source: Source) -> bool:
    """Return whether the source starts as an ONNX model does."""
    return _START.match(source.data) is not None


def parse(source: Source, options: Options) -> Model:
    """Return the model in an ONNX file."""
    from treedump.parsers.onnx.assemble import read_model

    return read_model(source.data)
