"""What the page keeps on disk: the labels, who gave them, and the audit."""
