"""The first lock: what SQL may do, judged from its text before any engine runs it."""
