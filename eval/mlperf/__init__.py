"""MLPerf Inference's GPT-J benchmark on beamkit: see docs/mlperf.md."""
