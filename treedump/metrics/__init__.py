"""What a model relies on: importances, SHAP values, partial dependence, interactions and rules."""
