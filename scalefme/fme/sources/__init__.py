"""Sources of class scores, one a file. `protocol.py` says what a source must give."""
