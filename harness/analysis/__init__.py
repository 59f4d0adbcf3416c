"""Tables, conclusions and comparisons, computed from result sets alone."""
