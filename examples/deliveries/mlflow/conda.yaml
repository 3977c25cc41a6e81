channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow==3.19.0
  - lightgbm
name: mlflow-env
