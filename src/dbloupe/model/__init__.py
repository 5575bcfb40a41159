"""The data that passes between layers. Imports nothing from the rest of dbloupe."""
