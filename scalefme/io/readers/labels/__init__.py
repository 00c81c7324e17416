"""Files of labels, and the rows of the data that they mean."""
