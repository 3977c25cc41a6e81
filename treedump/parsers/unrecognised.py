"""Say what a file is, when no parser recognises it."""

import re

_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_NOT_A_MODEL = "not a tree model."

# The first pattern that matches the start of the file wins.
_KINDS = (
    (_TEXT_START + rb"\Z", "it is empty."),
    (
        _TEXT_START + rb"version https://git-lfs",
        "it is a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`.",
    ),
    (_TEXT_START + rb"outs:\s+- ", "it is a DVC pointer, not the model itself; fetch that with `dvc pull`."),
    (
        _TEXT_START + rb"(?i:<!doctype html|<html|<head)",
        "it is a web page, not a model; download the raw file, not the page that shows it.",
    ),
    (rb"(?s).{0,500}<PMML", "it is PMML, which treedump does not read."),
    (_TEXT_START + rb"<", f"it is XML, {_NOT_A_MODEL}"),
    (rb"PAR1", f"it is a Parquet table of data, {_NOT_A_MODEL}"),
    (rb"ARROW1", f"it is an Arrow table of data, {_NOT_A_MODEL}"),
    (rb"\x93NUMPY", f"it is a NumPy array, {_NOT_A_MODEL}"),
    (rb"\x89HDF", f"it is an HDF5 file (data, or a neural network), {_NOT_A_MODEL}"),
    (rb"%PDF|\x89PNG|\xff\xd8\xff", f"it is a document or a picture, {_NOT_A_MODEL}"),
    (rb"(?s)PK\x03\x04.*?(?:\[Content_Types\]\.xml|xl/)", f"it is a workbook or a document, {_NOT_A_MODEL}"),
    (rb"(?s)PK\x03\x04.*?/data\.pkl", f"it is a PyTorch file, {_NOT_A_MODEL}"),
    (rb"PK\x03\x04", "it is a zip archive; unpack it and name the model's file."),
    (rb"(?s).{257}ustar", "it is a tar archive; unpack it and name the model's file."),
    (rb"ZF0x", "it was compressed by a joblib older than 0.10, which treedump does not read."),
    (rb"RD[AX]\d\n|X\n\0\0\0[\2\3]", "it is an R object; save the model in its library's own format."),
    (rb"\xff\xfe|\xfe\xff", "it is UTF-16 text; save it as UTF-8."),
    (
        rb"\xef\xbf\xbd[\2-\5]|\xc2\x80[\2-\5]",
        "it is a pickle that was saved as text, which destroys it; copy the original in binary mode.",
    ),
    (_TEXT_START + rb"[\[{]", "it looks like JSON, but not like a tree model, or it is cut short."),
    (rb"[^\0-\x08\n]*[,;\t][^\0-\x08\n]*[\r\n]", f"it looks like a table of data (CSV), {_NOT_A_MODEL}"),
)


def describe_unrecognised(data: bytes) -> str:
    start = data[:2048]
    return next(
        (sentence for pattern, sentence in _KINDS if re.match(pattern, start)),
        "it is not a model from scikit-learn, XGBoost, LightGBM, CatBoost or ONNX, or its start is damaged.",
    )
