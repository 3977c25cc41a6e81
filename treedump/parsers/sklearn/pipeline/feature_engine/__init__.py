"""Replay the steps of feature-engine, from release 1.0 on. Its pickles hold no version."""

from collections.abc import Callable

from treedump.parsers.record import Record
from treedump.parsers.sklearn.pipeline.feature_engine import creation, encoding, numeric, structure
from treedump.parsers.sklearn.pipeline.flow import Flow, Step
from treedump.parsers.sklearn.pipeline.frame_steps import Frame, keys_of
from treedump.schema import Label

_Change = Callable[[Frame, list[Label]], None]
"""Changes the frame as its step does, given the variables that the step works on."""

_SELECTORS = (
    *("DropConstantFeatures", "DropCorrelatedFeatures", "DropDuplicateFeatures", "DropFeatures"),
    *("DropHighPSIFeatures", "MRMR", "ProbeFeatureSelection", "RecursiveFeatureAddition"),
    *("RecursiveFeatureElimination", "SelectByInformationValue", "SelectByShuffling"),
    *("SelectBySingleFeaturePerformance", "SelectByTargetMeanPerformance", "SmartCorrelatedSelection"),
)
_CHANGES: dict[str, _Change] = {
    **dict.fromkeys(
        ("ArbitraryNumberImputer", "CategoricalImputer", "EndTailImputer", "MeanMedianImputer"),
        encoding.impute,
    ),
    **dict.fromkeys(
        ("CountFrequencyEncoder", "MeanEncoder", "OrdinalEncoder", "PRatioEncoder", "WoEEncoder"),
        encoding.encode,
    ),
    **dict.fromkeys(
        ("ArbitraryDiscretiser", "EqualFrequencyDiscretiser", "EqualWidthDiscretiser"), numeric.discretise
    ),
    **dict.fromkeys(_SELECTORS, structure.select),
    "AddMissingIndicator": encoding.flag_missing,
    "ArbitraryOutlierCapper": numeric.cap,
    "ArcSinhTransformer": numeric.arcsinh,
    "ArcsinTransformer": numeric.arcsin,
    "BoxCoxTransformer": numeric.box_cox,
    "CyclicalFeatures": creation.cyclical,
    "DecisionTreeDiscretiser": numeric.discretise_by_tree,
    "DecisionTreeEncoder": encoding.encode_by_tree,
    "DropMissingData": structure.drop_incomplete_rows,
    "GeometricWidthDiscretiser": numeric.discretise,
    "LogCpTransformer": numeric.logarithm,
    "LogTransformer": numeric.logarithm,
    "MathFeatures": creation.aggregates,
    "MeanNormalizationScaler": numeric.normalise,
    "OneHotEncoder": encoding.one_hot,
    "OutlierTrimmer": structure.drop_outlying_rows,
    "PowerTransformer": numeric.power,
    "RandomSampleImputer": structure.drop_incomplete_rows,
    "RareLabelEncoder": encoding.merge_rare,
    "ReciprocalTransformer": numeric.reciprocal,
    "RelativeFeatures": creation.relatives,
    "SklearnTransformerWrapper": structure.wrapped,
    "Winsorizer": numeric.cap,
    "YeoJohnsonTransformer": numeric.yeo_johnson,
}


def variables_of(step: Record) -> list[Label]:
    """Return the columns that a step works on. Where they are stored depends on the release and the class."""
    stored = ("variables_", "features_to_drop_", "variables", "features_to_drop")
    attribute = next((one for one in stored if step.get(one) is not None), "variables_")
    return keys_of(step, step.sequence(attribute, object))


def _replayed(step: Record, flow: Flow) -> Flow:
    variables = variables_of(step)
    frame = Frame.of(step, flow, variables)
    _CHANGES[step.name](frame, variables)
    return frame.finished()


STEPS: dict[str, Step] = dict.fromkeys(_CHANGES, _replayed)
