"""Between classes and raw rows: what names and keywords point to, and what marks a class."""
