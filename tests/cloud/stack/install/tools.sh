# Install the host packages in $TOOLS and a venv with pip and uv, and record the host's apt sources.
. "$(dirname "$0")/../env.sh"
apt-get update -o Acquire::Languages=none
apt-get install -y -o DPkg::Lock::Timeout=300 --no-upgrade --no-install-recommends $TOOLS
apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
  'Origin: Debian' 'Identifier: Packages' 'Component: main' | grep -v backports | sort -u >sources.list
python3 -m venv .
bin/pip install --no-compile uv==0.14.0

# uv does not read pip's configuration, and pip has no command that prints its default index.
bin/python - >index-url <<'PYTHON'
from pip._internal.commands import create_command

print(create_command("download").parse_args([])[0].index_url.rstrip("/"))
PYTHON
