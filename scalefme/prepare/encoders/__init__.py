"""Pretrained encoders, each through the library that owns it. No model's own code is ever run."""
