"""The Python functions that `beamkit` exports: rows in, a `datasets.Dataset` out."""
