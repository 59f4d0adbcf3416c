from harness.formatting import truncate_list


def test_only_a_list_above_the_limit_is_truncated():
    assert truncate_list([1, 2], 2) == ["1", "2"]
    assert truncate_list([1, 2, 3, 4, 5], 2) == ["1", "2", "and 3 more"]
