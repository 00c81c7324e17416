"""Tables of numbers, dates and categories, as features."""
