"""A result set on disk: its manifest, its journal and the directory that holds them."""

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
JOURNAL_FILE = "runs.jsonl"
INPUTS_FILE = "inputs.json"
CLUSTER_FILE = "cluster.yaml"
CHECKSUMS_FILE = "SHA256SUMS"  # only in an archive
INPUTS_DIRECTORY = "inputs"
OUTPUTS_DIRECTORY = "outputs"
LOGS_DIRECTORY = "logs"
ORIGINAL_DIRECTORY = "original"  # in a reproduction: the unpacked archive


class CorruptResultsError(ValueError):
    """A file of a result set is missing, invalid or of an unsupported format version."""
