"""The command line. Commands import the rest of beamkit only when they run."""
