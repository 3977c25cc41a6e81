"""SHAP values: each feature's part in the distance from a base value to a row's output."""
