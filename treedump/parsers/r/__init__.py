"""Read R's .rds and .RData files: randomForest, ranger, gbm, rpart and boosters, also in caret or tidymodels.

`stream` decodes the file without evaluating it, `objects` gives typed access, and `choose` hands the model to
its package's module. The training rows that many such files hold are never shown.
"""

import re

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

_START = re.compile(rb"RD[ABX]\d\r?\n|X\n\0\0\0[\2\3]|A\r?\n[23]\r?\n\d{6}\r?\n|B\n[\2\3]\0\0\0")


def recognises(source: Source) -> bool:
    """Return whether the source starts as a file of `saveRDS` or `save` does."""
    return bool(_START.match(source.data))


def parse(source: Source, options: Options) -> Model:
    """Return the model in an R file."""
    from treedump.parsers.r.choose import read_file

    return read_file(source.data, options)
