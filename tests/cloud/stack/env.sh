# Sourced by every script: shell options, paths and the mirror's address.
set -euo pipefail
STACK=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
REPO=$(realpath "$STACK/../../..")
BENCH_TEST_CLOUD=$(realpath -m "${BENCH_TEST_CLOUD:-$HOME/.cache/sparksweep-test-cloud}")
BASE=$BENCH_TEST_CLOUD
STATE=$BASE/state
PINS=$REPO/playbooks/roles/software/files
MIRROR_HOST=198.51.100.1
MIRROR=http://$MIRROR_HOST
SYSTEM_PATH=/usr/sbin:/usr/bin:/sbin:/bin

exit_with_error() {
  echo "cloud: $*" >&2
  exit 1
}
