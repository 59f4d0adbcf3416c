"""The tuned engines' reduction methods, one per module, and the linear algebra that they share."""
