"""From the scores of several sources to one score for each row and class."""
