import pytest

from infra.system.redaction import Redactor


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("key 0123456789abcdef.", "key [removed]."),
        ("it is correct horse!", "it is [removed]!"),
        ('"password": "a b", token=\'c\'', '"password": [removed], token=[removed]'),
        ("via http://me:abc@proxy/", "via http://me:[removed]@proxy/"),
        ("at spark://Worker@10.0.0.1:7078", "at spark://Worker@10.0.0.1:7078"),
        ("-Dspark.authenticate.secret=abc -Xmx1g", "-Dspark.authenticate.secret=[removed] -Xmx1g"),
        ("AWS_ACCESS_KEY_ID=abc, x=1", "AWS_ACCESS_KEY_ID=[removed], x=1"),
        ("https://a/b?sv=1&sig=abc&x=1", "https://a/b?sv=1&sig=[removed]&x=1"),
        ("fs.azure.account.key.a.blob.example=abc", "fs.azure.account.key.a.blob.example=[removed]"),
        ("Account Key=abc", "Account Key=[removed]"),
        ("spark.authenticate=true in my own directory", "spark.authenticate=true in my own directory"),
    ],
)
def test_only_secrets_are_redacted(monkeypatch, log, expected):
    for name, value in {
        "OS_PASSWORD": "correct horse",
        "USE_TOKEN": "true",
        "LOCATION": "my own directory",
    }.items():
        monkeypatch.setenv(name, value)
    assert Redactor(["0123456789abcdef"]).redact(log) == expected
