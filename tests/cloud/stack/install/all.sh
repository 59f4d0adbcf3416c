# Install each component of $BASE whose inputs have changed. Independent components run in parallel.
. "$(dirname "$0")/../env.sh"
grep -qx VERSION_CODENAME=bookworm /etc/os-release || exit_with_error "needs Debian 12"
export BENCH_TEST_CLOUD DEBIAN_FRONTEND=noninteractive PATH=$SYSTEM_PATH
umask 022
mkdir -p "$BASE/stamps" "$BASE/log"
exec 9>"$BASE/lock"
flock 9
cd "$STACK"

# install_component NAME INPUT...: run install/NAME.sh in an empty $BASE/NAME, unless that directory exists
# and its stamp file matches the checksum of the inputs.
install_component() {
  local name=$1 stamp_file=$BASE/stamps/$1 log_file=$BASE/log/$1.log start_time=$SECONDS checksum
  shift
  checksum=$({ echo "$BASE" && find env.sh "install/$name.sh" "$@" -type f | LC_ALL=C sort | xargs -d '\n' cat; } | sha256sum)
  [ -d "$BASE/$name" ] && [ "$checksum" = "$(cat "$stamp_file" 2>/dev/null)" ] && return
  rm -rf --one-file-system "$stamp_file" "${BASE:?}/$name"
  mkdir "$BASE/$name"
  if ! env --chdir="$BASE/$name" bash "$STACK/install/$name.sh" </dev/null >"$log_file" 2>&1 9>&-; then
    tail -n 30 "$log_file" >&2
    exit_with_error "could not install $name; see $log_file"
  fi
  echo "$checksum" >"$stamp_file"
  echo "cloud: installed $name in $((SECONDS - start_time)) s"
}

# run_parallel FUNCTION...: wait for every function even if one fails, so that none outlives this script.
run_parallel() {
  local job pid pids=() status=0
  for job; do
    "$job" &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid" || status=1; done
  return $status
}

install_daemons() { install_component daemons; }
install_venv() { install_component venv install/requirements.txt; }
install_control_plane() {
  run_parallel install_daemons install_venv
  install_component databases etc/*.conf etc/auth.inc services/lib.sh "$BASE"/stamps/{daemons,venv}
}
install_guests() {
  install_component bootstrap
  install_component debian "$BASE/stamps/bootstrap"
  install_component image image "$BASE/stamps/debian"
}
install_python_index() {
  install_component simple install/simple.py "$PINS"/{requirements,spark}.txt "$REPO/requirements.lock"
}

# These packages are installed on the host, outside $BASE, so query dpkg instead of relying on the stamp file.
# None of them starts a service.
tools=(apt-utils ca-certificates curl gpg gpg-agent iproute2 mmdebstrap nftables openssh-client procps python3-venv)
if [ "$(dpkg-query -Wf '${db:Status-Status}\n' "${tools[@]}" 2>/dev/null | grep -cx installed)" != ${#tools[@]} ]; then
  rm -f "$BASE/stamps/tools"
fi
TOOLS=${tools[*]} install_component tools
run_parallel install_control_plane install_guests install_python_index
