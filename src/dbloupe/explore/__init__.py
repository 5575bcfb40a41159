"""Understanding a database: each operation is built once, over a `Visit`, for every engine."""
