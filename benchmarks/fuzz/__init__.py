"""Coverage-guided fuzzing of the readers that dbloupe writes itself."""
