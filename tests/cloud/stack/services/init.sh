# PID 1 of the cloud. `cloud run` joins its namespaces.
. "$(dirname "$0")/../env.sh"
[ $$ = 1 ] || exit_with_error "use: cloud up"
umask 022

# Replace the hostname and resolver files, so that no lookup resolves or contacts an external host.
hostname cloud
echo '127.0.0.1 localhost cloud' >"$STATE/hosts"
mount --bind "$STATE/hosts" /etc/hosts
mount --bind "$STACK/image/etc/resolv.conf" /etc/resolv.conf
ip link set lo up

# A separate mount namespace hides the services' mounts from clients. While waiting, bash reaps orphans.
unshare --mount bash "$STACK/services/start.sh"
exit # prevents bash from running the command above with an implicit exec
