"""What a fitted model is made of: small typed values that score new rows."""
