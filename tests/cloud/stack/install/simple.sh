# Build the mirror's Python index from the roles' pinned requirements.
# This pip runs on the same Python version as the guests, so it selects compatible wheels.
. "$(dirname "$0")/../env.sh"
"$BASE/tools/bin/pip" download --no-deps --only-binary :all: --dest . -r "$PINS/requirements.txt"
# The format libraries, which a master installs for data on shared storage.
"$BASE/tools/bin/pip" download --only-binary :all: --dest . -c "$REPO/requirements.lock" \
  h5py imagecodecs mrcfile natsort pillow rasterio tifffile
python3 "$STACK/install/simple.py" "$(cat "$BASE/tools/index-url")" "$PINS/spark.txt"
