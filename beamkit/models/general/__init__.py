"""Any decoder-only model: transformers' own layers, around our attention and our projections."""
