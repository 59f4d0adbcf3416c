"""An ordinary script, which does not import the harness."""

import sys

from pyspark import SparkContext

with SparkContext(appName="words") as context:
    lines = context.textFile(sys.argv[1], int(sys.argv[2]))
    print("words:", lines.map(lambda line: len(line.split())).sum())
