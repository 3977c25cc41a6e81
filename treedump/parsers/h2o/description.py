"""`model.ini`, which gives a MOJO's settings and columns, and the files with each factor's levels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from treedump.errors import NoTreesError, UnsupportedError, damaged_file, unknown_part
from treedump.parsers.h2o import DESCRIPTION
from treedump.parsers.source import Source
from treedump.schema import Categories, Features, Label, Provenance
from treedump.schema.labels import decoded
from treedump.schema.limits import MAX_OUTPUTS, budget, check_limit
from treedump.text import listed

_LAYOUT = re.compile(r"\[info\]\n(.*?)^\[columns\]\n(.*?)^\[domains\]\n(.*)", re.DOTALL | re.MULTILINE)
_DOMAIN = re.compile(r"([0-9]{1,9}): ([0-9]{1,9}) (.+)")
_NUMBERED = re.compile(r"submodel_(key|dir)_[0-9]+|base_model[0-9]+")
# These describe the file or its training, or an encoding that is refused as a whole.
_IGNORED = re.compile(
    r"license|uuid|timestamp|category|n_columns|n_domains|ntrees|booster|use_java_scoring_by_default"
    r"|(weights|fold)_column|dispersion_estimated|_(n_)?orig_\w+|_m_orig_\w+"
)
_ESCAPES = {"\\": "\\", "n": "\n", "r": "\r"}
_BYTES_PER_LINE = 200
# The releases of each algorithm's own layout that are known.
_MOJO_VERSIONS = {
    **dict.fromkeys(("gbm", "drf", "isolationforest"), ("1.20", "1.30", "1.40")),
    "xgboost": ("1.00", "1.10"),
    "stackedensemble": ("1.00", "1.01"),
    "glm": ("1.00",),
}


class Settings(msgspec.Struct, kw_only=True):
    """The `[info]` section, under H2O's own names."""

    algo: str
    algorithm: str
    h2o_version: str
    mojo_version: str
    endianness: str = "LITTLE_ENDIAN"
    escape_domain_values: bool = False
    supervised: bool
    n_features: int
    n_classes: int
    offset_column: str | None = None
    has_offset: bool = False
    encoding: str = msgspec.field(default="AUTO", name="_genmodel_encoding")

    default_threshold: float = 0.5
    balance_classes: bool = False
    prior_class_distrib: list[float] | None = None
    model_class_distrib: list[float] | None = None
    calib_method: str | None = None
    calib_glm_beta: tuple[float, float] = (float("nan"),) * 2
    calib_min_x: float = 0.0
    calib_max_x: float = 1.0

    # H2O's own trees.
    n_trees: int = 0
    n_trees_per_class: int = 1
    distribution: str | None = None
    link_function: str | None = None
    init_f: float = 0.0
    binomial_double_trees: bool = False
    min_path_length: float = 0.0
    max_path_length: float = 0.0
    output_anomaly_flag: bool = False

    # XGBoost and GLM, which read `cats` one-hot factors and then `nums` numbers.
    cats: int = 0
    nums: int = 0
    cat_offsets: list[int] = msgspec.field(default_factory=lambda: [0])
    use_all_factor_levels: bool = True
    sparse: bool = False
    family: str | None = None
    link: str | None = None
    tweedie_link_power: float | None = None
    beta: list[float] = msgspec.field(default_factory=list)
    mean_imputation: bool = False
    num_means: list[float] = msgspec.field(default_factory=list)
    cat_modes: list[int] = msgspec.field(default_factory=list)

    # Stacks.
    submodel_count: int = 0
    base_models_num: int = 0
    metalearner: str = ""
    metalearner_transform: str = "NONE"


@dataclass(frozen=True)
class Mojo:
    """A MOJO's files, and what its `model.ini` says."""

    source: Source
    settings: Settings
    numbered: dict[str, str]
    """The settings whose keys end in a number."""
    names: tuple[str, ...]
    """Of the features."""
    levels: dict[int, tuple[str, ...]]
    """Of the features that are factors."""
    classes: tuple[tuple[Label, ...], ...]

    def features(self) -> Features:
        """Return the input features. H2O takes a level that training did not have for missing."""
        categories = {at: Categories(labels=labels, unseen="missing") for at, labels in self.levels.items()}
        return Features(count=len(self.names), names=self.names, categories=categories)

    def provenance(self, objective: str | None = None, *, has_gains: bool = False) -> Provenance:
        """Return the facts about the file that are shown to people."""
        note = "H2O's relative_importance is total_gain."
        return Provenance(
            library="H2O",
            format="MOJO",
            version=self.settings.h2o_version[:40],
            estimator=self.settings.algorithm[:80],
            objective=objective,
            default_importance="total_gain" if has_gains else None,
            default_importance_note=note if has_gains else None,
            strict_thresholds=True,
        )


def read_description(source: Source) -> Mojo:
    """Return a MOJO's settings, columns, levels and classes. Its trees are not read yet."""
    if not (layout := _LAYOUT.fullmatch(_text(source, DESCRIPTION))):
        raise damaged_file(f"its {DESCRIPTION} lacks a section")
    pairs = {key: value for key, _, value in (line.partition(" = ") for line in _lines(layout[1]))}
    settings, columns = _settings(pairs), _lines(layout[2])
    target = len(columns) - 1 if settings.supervised else None
    if not 0 < settings.n_features <= (len(columns) if target is None else target):
        raise damaged_file(f"it has {len(columns):,} columns for {settings.n_features:,} features")
    levels = dict(_domains(source, _lines(layout[3]), settings.escape_domain_values))
    classes: tuple[tuple[Label, ...], ...] = (levels[target],) if target in levels else ()
    if settings.distribution == "quasibinomial" and not classes:  # Its target is a number.
        classes = ((0, 1),)
    check_limit("classes", settings.n_classes, MAX_OUTPUTS)
    if [len(labels) for labels in classes] != ([settings.n_classes] if settings.n_classes > 1 else []):
        raise damaged_file(f"it does not have a label for each of its {settings.n_classes:,} classes")
    return Mojo(
        source=source,
        settings=settings,
        numbered={key: value for key, value in pairs.items() if _NUMBERED.fullmatch(key)},
        names=tuple(columns[: settings.n_features]),
        levels={at: labels for at, labels in levels.items() if at < settings.n_features},
        classes=classes,
    )


def _settings(pairs: dict[str, str]) -> Settings:
    algo, version = pairs.get("algo", ""), pairs.get("mojo_version", "")
    if algo not in _MOJO_VERSIONS:
        raise NoTreesError(f"it is an H2O model of the kind {algo[:40]!r}, which treedump does not read.")
    if version not in _MOJO_VERSIONS[algo]:
        raise UnsupportedError(
            f"its mojo_version is {version[:20]!r}, and treedump reads only {listed(_MOJO_VERSIONS[algo])}."
        )
    known = Settings.__struct_encode_fields__
    for key in pairs.keys() - known:
        if not _IGNORED.fullmatch(key) and not _NUMBERED.fullmatch(key):
            raise unknown_part(f"its {DESCRIPTION} has the unknown setting {key[:60]!r}")
    fields = {key: _value(pairs[key]) for key in known if pairs.get(key, "null") != "null"}
    try:
        settings = msgspec.convert(fields, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise damaged_file(f"in its {DESCRIPTION}: {error}") from None
    if settings.endianness != "LITTLE_ENDIAN":
        raise UnsupportedError("a big-endian machine wrote it, and treedump does not read such files.")
    return settings


def _value(text: str) -> str | list[str]:
    is_list = text.startswith("[") and text.endswith("]")
    return text[1:-1].replace(",", " ").split() if is_list else text


def _domains(source: Source, lines: list[str], is_escaped: bool) -> Iterable[tuple[int, tuple[str, ...]]]:
    for line in lines:
        if not (found := _DOMAIN.fullmatch(line)):
            raise damaged_file(f"its {DESCRIPTION} has {line[:60]!r} among its domains")
        text = _text(source, f"domains/{found[3]}")
        labels = text.removesuffix("\n").split("\n") if text else []
        if len(labels) != int(found[2]):
            raise damaged_file(f"its {found[3][:60]} has {len(labels):,} levels, not {found[2]}")
        if is_escaped and "\\" in text:
            labels = [re.sub(r"\\([\\nr])", lambda escape: _ESCAPES[escape[1]], label) for label in labels]
        yield int(found[1]), tuple(labels)


def _text(source: Source, name: str) -> str:
    content = source.read(name)
    budget().spend(
        "lists of names", len(content) + _BYTES_PER_LINE * (content.count(b"\n") + content.count(b","))
    )
    return decoded(content, f"its {name[:60]}").replace("\r\n", "\n")


def _lines(section: str) -> list[str]:
    """Return a section's lines that are not empty, stripped as H2O strips them."""
    return [stripped for line in section.split("\n") if (stripped := line.strip(" \t"))]
