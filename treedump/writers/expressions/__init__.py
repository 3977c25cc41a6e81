"""A whole model as an expression in a few operations, for the targets that compute: SQL and ONNX.

How each input is read, each derived feature and each output step is written here once. A target then needs
only the operations of `language`.
"""
