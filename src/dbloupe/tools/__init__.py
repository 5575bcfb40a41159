"""The native tools: arguments in, one operation called, reply out."""
