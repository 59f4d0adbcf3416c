# Install the OpenStack services. Bytecode is compiled on first use, since most modules are never imported.
. "$(dirname "$0")/../env.sh"
python3 -m venv --without-pip .
"$BASE/tools/bin/uv" pip install --python bin/python --no-config --no-cache --system-certs --no-deps \
  --default-index "$(cat "$BASE/tools/index-url")" -r "$STACK/install/requirements.txt"
