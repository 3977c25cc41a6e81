"""The `treedump` format, which holds any model as it is."""

from treedump.stored.write import encode
from treedump.writers.protocol import Writer

WRITER = Writer(
    encode=lambda model, request: encode(model),
    guarantee="It holds the whole model; nothing is lost.",
    keeps_label_lists=True,
)
