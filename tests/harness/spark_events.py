"""Events with the fields of a Spark event log that the harness reads."""


def make_executor_event(executor, worker, cores=2):
    info = {"Total Cores": cores, "Resources": {tag: {"addresses": [worker]} for tag in ("of3", "not3of3")}}
    return {"Event": "SparkListenerExecutorAdded", "Executor ID": executor, "Executor Info": info}


def make_job_events(job_id, start_ms, end_ms):
    return [
        {"Event": "SparkListenerJobStart", "Job ID": job_id, "Submission Time": start_ms},
        {"Event": "SparkListenerJobEnd", "Job ID": job_id, "Completion Time": end_ms},
    ]


def make_task_event(
    executor,
    start_ms=0,
    end_ms=0,
    *,
    run_ms=0,
    deserialize_ms=0,
    serialize_ms=0,
    fetch_wait_ms=0,
    write_ns=0,
    gc_ms=0,
    stage_attempt=0,
    **info,
):
    """`info` replaces fields of the event's Task Info."""
    default_info = {
        "Executor ID": executor,
        "Attempt": 0,
        "Failed": False,
        "Killed": False,
        "Partition ID": 0,
        "Launch Time": start_ms,
        "Finish Time": end_ms,
        "Getting Result Time": 0,
        "Accumulables": [],
    }
    return {
        "Event": "SparkListenerTaskEnd",
        "Stage ID": 0,
        "Stage Attempt ID": stage_attempt,
        "Task Info": default_info | info,
        "Task Metrics": {
            "Executor Deserialize Time": deserialize_ms,
            "Executor Run Time": run_ms,
            "Result Serialization Time": serialize_ms,
            "JVM GC Time": gc_ms,
            "Shuffle Read Metrics": {
                "Fetch Wait Time": fetch_wait_ms,
                "Remote Bytes Read": 3,
                "Local Bytes Read": 4,
            },
            "Shuffle Write Metrics": {"Shuffle Write Time": write_ns, "Shuffle Bytes Written": 9},
        },
    }
