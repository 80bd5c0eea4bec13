"""beamkit's own decoding loop over transformers' weights, on any torch device."""
