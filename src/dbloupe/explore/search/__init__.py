"""From a question to the tables that answer it."""
