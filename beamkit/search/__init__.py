"""The beam step: the project's one implementation of beam search.

`BeamSearch.step` turns logits into a `Transition`. It never calls a model or touches a cache;
each engine applies the transition to its own KV storage and feeds it to a `Trellis`.
"""
