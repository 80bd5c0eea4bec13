"""Tasks turn rows into searches, and their results into rows. They know no engine."""
