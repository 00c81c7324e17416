"""Labels that are no one class a row: several labels, or a number."""
