"""The inputs of a model as a finite grid of cells.

If a model splits age only at 30 and at 45, then all ages up to 30 go the same way in every tree, and so do
those from 30 to 45, those above 45, and a blank. These four are age's *cells*, and together its *axis*. A
feature with labels has a cell for each label, one for all unseen labels, and one for the blank. The *grid*
has an axis for each feature, at a position called its *slot*. A *box* has a set of cells for each slot.

- `readings` says how one model reads a feature. `axes` cuts a feature into cells for one model or two, with
  `real_cells` and `numbers` for real numbers. `grid` joins the axes, and `within` narrows them for a caller.
- `boxes` finds the box that reaches every node at once, and `conditions` that of a single node.
- `examples` turns cells into rows for people, and `probes` makes rows that try every part of a model.
"""
