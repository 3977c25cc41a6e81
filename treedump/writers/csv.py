"""Write the node table as CSV, for people to read."""

from io import BytesIO

from treedump.data.export import columns_of, write_csv
from treedump.model import Model
from treedump.writers.protocol import FOR_READING, Request, Writer


def _encode(model: Model, request: Request) -> bytes:
    nodes, sink = model.nodes(), BytesIO()
    nullable = {name: object for name, kind in nodes.dtypes.items() if kind == "Int32"}
    write_csv([columns_of(nodes.astype(nullable).fillna(dict.fromkeys(nullable, "")))], sink)
    return sink.getvalue()


WRITER = Writer(encode=_encode, read_back=lambda prepared: None, guarantee=FOR_READING, scores_rows=False)
