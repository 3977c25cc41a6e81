"""Read Spark ML's folders: trees, forests and boosting, alone, in a pipeline or in the result of tuning."""

from treedump.model import Model
from treedump.parsers.options import Options
from treedump.parsers.source import Source

METADATA = "metadata/part-00000"


def recognises(source: Source) -> bool:
    """Return whether the source is a folder, or an archive of one, that Spark ML saved."""
    return any(path.startswith(METADATA) and b'"sparkVersion"' in source.read(path) for path in source.files)


def parse(source: Source, options: Options) -> Model:
    """Return the tree model in a Spark ML folder, behind the stages of its pipeline."""
    from treedump.parsers.spark.pipeline import read_pipeline

    return read_pipeline(source, options)
