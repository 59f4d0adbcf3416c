"""Greyscale image formats.

`file_selection` filters and orders file names, `decoders` maps each file to `png`, `tiff` or `mrc`, and
`stack` concatenates their images into one array.
"""
