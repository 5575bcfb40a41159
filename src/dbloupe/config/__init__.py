"""What the user configured: URLs, limits, settings and secrets."""
