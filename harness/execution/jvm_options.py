"""Reconstructing the options of a Spark JVM from its Spark properties and its log."""

import re
from collections.abc import Mapping
from itertools import takewhile

SPARK_REDACTED = "*********(redacted)"  # an event log's text for a value that may contain a secret
TOKEN = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
PICKED_UP_LINE = re.compile(r"^(?:NOTE: )?Picked up (\w+): (.*)$", re.MULTILINE)
HEAP_OPTION = re.compile(r"(?:-Xmx|-XX:MaxHeapSize=)(.*)")
SIZE = re.compile(r"(\d+)([kmgt]?)b?", re.IGNORECASE)
BYTES_PER_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
# Java's options that may take their value as the next argument.
OPTIONS_WITH_VALUE = ("--add-opens", "--add-exports", "--add-modules", "--add-reads", "--module-path")
EXECUTOR_ONLY_OPTION = "-Djava.net.preferIPv6Addresses="
SUBMIT_OPTIONS = ("--conf", "--class", "--name", "--py-files", "--files", "--jars")


def parse_variables(log: str) -> dict[str, list[str]]:
    """Return the options that a JVM's `log` reports from environment variables, such as JDK_JAVA_OPTIONS.

    The temporary directory is omitted, since it differs for every process.
    """
    variables: dict[str, list[str]] = {}
    for name, value in PICKED_UP_LINE.findall(log):
        options = [option for option in _split_options(value) if not option.startswith("-Djava.io.tmpdir=")]
        variables.setdefault(name, options)
    return variables


def get_driver_launch_settings(command: str, spark: Mapping[str, str]) -> dict[str, str]:
    """Return the driver's memory and Java options from the `spark-submit` command that started its JVM.

    A script can change these properties afterwards. The event log then shows values that had no effect.
    """
    memory_key = "spark.driver.memory"
    options_key = "spark.driver.extraJavaOptions"
    if command == SPARK_REDACTED:
        return {memory_key: SPARK_REDACTED, options_key: SPARK_REDACTED}
    settings = {}
    if memory := re.search(rf"--conf {memory_key}=(\S+)", command):
        settings[memory_key] = memory[1]
    _, separator, remainder = command.partition(f"--conf {options_key}=")
    if separator:
        options: list[str] = []
        for token in TOKEN.findall(remainder):
            is_option = token.strip("\"'").startswith("-") and token not in SUBMIT_OPTIONS
            if not is_option and not (options and options[-1] in OPTIONS_WITH_VALUE):
                break
            options.append(token)
        settings[options_key] = " ".join([*options, *_get_builtin_options(spark)])
    return settings


def _get_builtin_options(spark: Mapping[str, str]) -> list[str]:
    """Return the options that Spark's launcher appends to the driver's.

    SparkContext prepends them to the driver's and the executors' properties, and the last is a `--` option.
    """
    driver, executor = (
        TOKEN.findall(spark.get(f"spark.{role}.extraJavaOptions", "")) for role in ("driver", "executor")
    )
    equal_pairs = takewhile(lambda pair: pair[0] == pair[1], zip(driver, executor, strict=False))
    shared = [option for option, _ in equal_pairs if not option.startswith(EXECUTOR_ONLY_OPTION)]
    while shared and not shared[-1].startswith("--"):
        shared.pop()
    return shared


def list_options(role: str, spark: Mapping[str, str], variables: Mapping[str, list[str]]) -> list[str]:
    """Return the options of the "driver" or "executor" JVM. A later option overrides an earlier one."""
    memory = spark.get(f"spark.{role}.memory", "1g").strip()
    if memory.isdigit():
        memory += "m"  # Spark's default unit; Java's is bytes
    return [
        *variables.get("JAVA_TOOL_OPTIONS", []),
        *variables.get("JDK_JAVA_OPTIONS", []),
        f"-Xmx{memory}",
        *_split_options(spark.get(f"spark.{role}.defaultJavaOptions", "")),
        *_split_options(spark.get(f"spark.{role}.extraJavaOptions", "")),
        *variables.get("_JAVA_OPTIONS", []),
    ]


def get_heap_mb(options: list[str]) -> int | None:
    """Return the last maximum heap size in `options`, or None if it is not a number, as after redaction."""
    sizes = [match[1] for option in options if (match := HEAP_OPTION.match(option))]
    size = SIZE.fullmatch(sizes[-1])
    return int(size[1]) * BYTES_PER_UNIT[size[2].lower()] // 2**20 if size else None


def _split_options(text: str) -> list[str]:
    # shlex would raise on the unbalanced quotes that removing a secret can leave.
    return [re.sub(r"""(["'])(.*?)\1""", r"\2", token) for token in TOKEN.findall(text)]
