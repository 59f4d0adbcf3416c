# Start every service, seed the cloud, and wait. If any service exits, the whole cloud stops.
. "$(dirname "$0")/../env.sh"
. "$STACK/services/lib.sh"
prepare_services
cd /run/cloud
tar -xf "$BASE/databases/data.tar"
export PYTHONPATH=$STACK/plugins OS_CLIENT_CONFIG_FILE=$STACK/etc/clouds.yaml OPENBLAS_NUM_THREADS=1
# Nova loads compute drivers only from the nova.virt package.
ln -sf "$STACK/plugins/nspawn.py" "$BASE"/venv/lib/python3*/site-packages/nova/virt/

# start_service NAME COMMAND...: run COMMAND in the background, with its output in $STATE/log/NAME.log.
start_service() {
  {
    "${@:2}" >"$STATE/log/$1.log" 2>&1 || true
    tail -n 20 "$STATE/log/$1.log"
    echo "service $1 exited; stopping the cloud"
    kill $$
  } &
}
start_api() { start_service "$1" python "$STACK/services/api.py" "$2" "$3"; }
start_nova() { start_service "nova-$1" "nova-$1" --config-file "$ETC/nova/nova.conf"; }
wait_for_ports() { for port; do wait_until curl -fsm 30 "http://127.0.0.1:$port/"; done; }

# Clients reach `public` and `campus` through the `fabric` namespace. Neither namespace has a default route.
ip netns add fabric
ip link add ext up type veth peer ext netns fabric
ip address add "$MIRROR_HOST/30" dev ext
ip -n fabric address add 198.51.100.2/30 dev ext
ip -n fabric link set ext up
ip route add 198.51.100.0/24 via 198.51.100.2
ip route add 203.0.113.0/24 via 198.51.100.2
ip netns exec fabric sysctl -q net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-ip{,6}tables=1

mkdir -p -m 1777 "$STATE/shared"
mkdir mirror
ln -s "$BASE"/{debian,simple} mirror
ln -s . mirror/named
serve_mirror() { python "$STACK/services/mirror.py" "$MIRROR_HOST" mirror >>"$STATE/log/mirror-access.log"; }
start_service mirror serve_mirror

echo 'listeners.tcp.1 = 127.0.0.1:5672' >rabbit/rabbitmq.conf
echo '[].' >rabbit/plugins
start_service rabbitmq env RABBITMQ_{MNESIA,LOG}_BASE="$PWD/rabbit" \
  RABBITMQ_CONFIG_FILE="$PWD/rabbit/rabbitmq.conf" \
  RABBITMQ_LOGS=- RABBITMQ_ENABLED_PLUGINS_FILE="$PWD/rabbit/plugins" \
  RABBITMQ_NODENAME=rabbit@localhost ERL_EPMD_ADDRESS=127.0.0.1 \
  RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}' \
  /usr/lib/rabbitmq/bin/rabbitmq-server
start_service mariadb start_database
wait_until run_sql 'select 1'
start_service agent ip netns exec fabric python "$STACK/services/agent.py"

start_api keystone keystone.wsgi.api 5000
start_api placement placement.wsgi.api 8778
start_api glance glance.wsgi.api 9292
wait_for_ports 5000
python "$STACK/services/seed.py" identity

# These services need the catalog and the message queue at startup.
wait_until grep -q 'Server startup complete' "$STATE/log/rabbitmq.log"
start_api neutron neutron.wsgi.api 9696
start_api nova-api nova.wsgi.osapi_compute 8774
start_nova conductor
start_nova scheduler
start_nova compute
wait_for_ports 8778 9292 9696 8774
python "$STACK/services/seed.py" resources

touch "$STATE/ready"
wait
