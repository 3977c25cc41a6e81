"""What treedump itself stores: its Parquet format, and the metadata in its ONNX files."""
