"""PySpark's worker daemon, run from the installed package.

Spark puts a zip of PySpark's sources first on the path, and every worker would compile them again.
"""

import sys

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]

    from pyspark.daemon import manager

    manager()
