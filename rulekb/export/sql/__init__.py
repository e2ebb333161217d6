"""Export of table rules as one SQL query that gives the same labels as the engine, or fails."""
