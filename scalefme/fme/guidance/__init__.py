"""What people know before they label a row: the names of their classes, and hints.

Each becomes a *guide*: scores for all rows that no trusted label has shaped, and that the trusted
labels can therefore test. docs/names.md gives the method.
"""
