"""ONNX graphs around TreeEnsembleClassifier, TreeEnsembleRegressor and TreeEnsemble.

Where the specification and ONNX Runtime differ, the model gives ONNX Runtime's answers.
"""

import re

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

# Protobuf has no magic. A model starts with its small IR version, and then the tag of another of its fields.
_START = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42\x72]")


def recognises(source: Source) -> bool:
    return _START.match(source.data) is not None


def parse(source: Source, options: Options) -> Model:
    from treedump.parsers.onnx.assemble import read_model

    return read_model(source.data)
