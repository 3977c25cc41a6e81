"""Read MLflow's model folders. The file `MLmodel` says where the model is, and names its columns."""

from dataclasses import replace

import msgspec

from treedump.errors import ModelFileError, NoTreesError, damaged_file
from treedump.model import Model
from treedump.parsers import folders
from treedump.parsers.json_text import decode
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.source import Source
from treedump.schema import Blocker
from treedump.text import quoted

MANIFEST = "MLmodel"
MAX_MANIFEST_BYTES = 2**22

# For each flavour that can hold trees: the field that names the model's file or folder.
_FLAVOURS = {
    "sklearn": "pickled_model",
    "xgboost": "data",
    "lightgbm": "data",
    "catboost": "data",
    "onnx": "data",
    "spark": "model_data",
}
_GENERIC = "python_function"


class _Input(msgspec.Struct):
    name: str | int | None = None
    type: str | None = None


def recognises(source: Source) -> bool:
    """Whether the folder or archive has an `MLmodel` file at its top."""
    return MANIFEST in source.files


def parse(source: Source, options: Options) -> Model:
    """Read the model that `MLmodel` points to, with the column names of its signature."""
    manifest = _manifest(source.read(MANIFEST))
    flavours = manifest.mapping("flavors")
    flavour = next((name for name in _FLAVOURS if name in flavours), None)
    loader = _section(flavours.get(_GENERIC)).text("loader_module", f"mlflow.{flavour}")
    if flavour is not None and loader == f"mlflow.{flavour}":
        path = _section(flavours[flavour]).text(_FLAVOURS[flavour])
        model = folders.model_in(source, path.removeprefix("./"), options)
        return _with_signature(model, _column_names(manifest))
    if flavour is None and (others := [name for name in flavours if name != _GENERIC]):
        raise NoTreesError(f"its MLflow flavour is {quoted(others)}, which treedump does not read.", "model")
    return _behind_own_code(source, options)


def _manifest(text: bytes) -> Record:
    import yaml

    if len(text) > MAX_MANIFEST_BYTES:
        raise ModelFileError(f"its {MANIFEST} is over the limit of {MAX_MANIFEST_BYTES // 2**20} MB.")
    try:
        return _section(yaml.load(text, yaml.BaseLoader))  # It makes only text, lists and dicts.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise damaged_file(f"its {MANIFEST} is not YAML ({' '.join(str(error).split())[:200]})") from None


def _section(fields: object) -> Record:
    return Record("mlflow", MANIFEST, state=fields)


def _behind_own_code(source: Source, options: Options) -> Model:
    """Read the trees among a PythonModel's files. Its signature is that of its code, and so is not used."""
    files = {path: read for path, read in source.files.items() if not path.endswith(MANIFEST)}
    model = folders.parse(replace(source, files=files), options)
    if options.pick is not None or model.blocker("leaf"):
        return model
    reason = (
        "it is an MLflow PythonModel, whose custom code may change the trees' inputs or scores, and "
        "treedump does not run that code. To score the trees alone, give the path of their file within the "
        "folder."
    )
    return replace(model, blockers=(Blocker("leaf", reason), *model.blockers))


def _column_names(manifest: Record) -> tuple[str, ...]:
    """The names in the signature; none if it describes arrays, or a table with numbered columns."""
    text = _section(manifest.get("signature")).text("inputs", "null")
    inputs = decode(text.encode(errors="replace"), list[_Input]) if text != "null" else []
    names = tuple(one.name for one in inputs if isinstance(one.name, str) and one.type != "tensor")
    return names if len(set(names)) == len(inputs) else ()


def _with_signature(model: Model, names: tuple[str, ...]) -> Model:
    """Name the features from the signature, unless the model has names of its own. Note any conflict."""
    features = model.features
    if not names or features.all_names() in (list(names), [name.replace(" ", "_") for name in names]):
        return model
    if not features.has_real_names and len(names) == features.count:
        return replace(model, features=replace(features, names=names, placeholder_names=False))
    if features.has_real_names and set(names) == set(features.all_names()):
        # MLflow puts columns in the signature's order, and some libraries then take them by position.
        return model.noting(
            "The MLflow signature lists the model's columns in another order. Results here match columns "
            "by name; a server that passes them on by position gives other scores."
        )
    return model.noting(
        "The MLflow signature lists other columns than the model takes, so its names are not used."
    )
