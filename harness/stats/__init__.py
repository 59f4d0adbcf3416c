"""Pure statistics on arrays of times. They depend on no file, result set or formatting."""
