"""Data sets: from a name or a path to checksummed blocks that engines and checks read.

`sources` opens the data lazily, `cleaning` selects its bands and items, `prepare` writes them as
blocks, and `dataset` reads the blocks. A module imports only from the layers below its own:

    prepare
    cleaning
    leakage, sentinels
    sources
    datasets, labels
    files
    readers
    missing_values, value_statistics
    cache, chunking, limits
    lazy_array, georef, locations, selection
    dataset
"""
