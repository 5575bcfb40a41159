"""The one way to a database: guard, pool, deadline and budget."""
