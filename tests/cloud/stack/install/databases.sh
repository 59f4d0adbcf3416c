# Archive the migrated databases and Keystone's keys in data.tar, which every `cloud up` extracts.
. "$(dirname "$0")/../env.sh"
[ $$ = 1 ] || exec unshare --net --pid --fork --kill-child --mount-proc \
  env -i PATH="$SYSTEM_PATH" LANG=C.UTF-8 BENCH_TEST_CLOUD="$BASE" bash "$0"
. "$STACK/services/lib.sh"
ip link set lo up
mount --bind "$STACK/image/etc/resolv.conf" /etc/resolv.conf
prepare_services
start_database &
database_pid=$!
wait_until run_sql 'select 1'
for name in keystone glance placement nova_api nova nova_cell0 neutron; do run_sql "create database $name"; done

run_manage_command() { "$1-manage" --config-file "$ETC/${1%-db}"/*.conf "${@:2}"; }
{
  run_manage_command nova api_db sync
  run_manage_command nova cell_v2 map_cell0
  run_manage_command nova cell_v2 create_cell --name cell1
  run_manage_command nova db sync
  # Insert the host mapping that `discover_hosts` would add, to avoid running it at every startup.
  run_sql "insert into nova_api.host_mappings (cell_id, host)
       select id, 'cloud' from nova_api.cell_mappings where name = 'cell1'"
  run_manage_command placement db sync
} &
run_manage_command keystone db_sync
run_manage_command keystone fernet_setup --keystone-user root --keystone-group root
run_manage_command keystone bootstrap --bootstrap-password admin-password --bootstrap-region-id RegionOne \
  --bootstrap-{public,internal}-url=http://127.0.0.1:5000/v3
run_manage_command glance db_sync
run_manage_command neutron-db upgrade heads
wait $!

run_sql shutdown
wait $database_pid
tar -C /run/cloud -cf data.tar data
