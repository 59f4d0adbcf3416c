"""The OpenStack part of docs/tutorial.md, command by command."""

from harness import load_results
from tests.docs.manual import ROOT, find_code_blocks, find_commands, limit_warmups, read_tutorial_parts


def test_study_on_openstack(user):
    local_part, cloud_part = read_tutorial_parts()
    [plan] = find_code_blocks(local_part, "yaml")
    [cluster_file] = find_code_blocks(cloud_part, "yaml")
    (user.directory / "study.yaml").write_text(plan)
    # 41 GB selects the flavor `unthrottled`, on which the k-means kernels compile several times faster.
    (user.directory / "cloud.yaml").write_text(cluster_file.replace("disk_gb: 40", "disk_gb: 41"))
    user.cluster_files["paper", user.cloud] = user.directory / "cloud.yaml"
    user.env = {"OS_CLOUD": user.cloud}
    (user.directory / "results").mkdir()
    (user.directory / "results/local").symlink_to(ROOT / "results/reference")  # in place of the local study

    for arguments in find_commands(cloud_part):
        user.run_bench(*limit_warmups(arguments))

    summary = load_results(user.directory / "results/cloud").summary
    assert summary[["nodes", "runs"]].to_numpy().tolist() == [[1, 10], [2, 10]]
    assert (user.directory / "results/both/report.html").is_file()
