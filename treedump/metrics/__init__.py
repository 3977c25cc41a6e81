"""Importances, SHAP values, interactions and rules, computed from the schema alone."""
