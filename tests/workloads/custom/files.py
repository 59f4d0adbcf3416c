from pathlib import Path


def write_files(directory, contents_by_name):
    for name, content in contents_by_name.items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(content, encoding="utf-8")
