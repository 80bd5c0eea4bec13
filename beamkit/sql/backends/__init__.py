"""One module for each kind of database. They run in the worker process only."""
