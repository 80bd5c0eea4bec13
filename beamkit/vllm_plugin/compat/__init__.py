"""Everything that is private to vLLM or differs between its versions."""
