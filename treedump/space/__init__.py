"""The inputs of a model as a finite grid of cells, and the box of cells that reaches each node."""
