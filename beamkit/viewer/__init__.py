"""Results for people: in a terminal, on a page, in a plot."""
