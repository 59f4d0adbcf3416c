# Shared by the migrations and the running cloud. Only for use inside private namespaces.
ETC=/run/cloud/etc

# Mount the unpacked daemons as an overlay on the host's /usr, and write the services' configuration.
prepare_services() {
  local service
  mount -t overlay overlay -o "lowerdir=$BASE/daemons/usr:/usr" /usr
  mount -t tmpfs tmpfs /run # also stores the databases, which are fsync-bound on a disk
  mkdir -p /run/cloud/{data/mysql,home,images,lock,nova,rabbit}
  for service in keystone glance placement nova neutron; do
    mkdir -p "$ETC/$service"
    sed "/^# auth$/r $STACK/etc/auth.inc" "$STACK"/etc/{"$service",common}.conf >"$ETC/$service/$service.conf"
    export "OS_${service^^}_CONFIG_DIR=$ETC/$service"
  done
  mv "$ETC"/glance/glance{,-api}.conf
  for service in glance nova neutron; do cp "$BASE/venv/etc/$service"/*api-paste.ini "$ETC/$service"; done
  export PATH=$BASE/venv/bin:$PATH HOME=/run/cloud/home OS_NEUTRON_CONFIG_FILES=neutron.conf
}

start_database() {
  mariadbd --no-defaults --user=root --datadir=/run/cloud/data/mysql --socket=/run/cloud/mysql.sock \
    --bind-address=127.0.0.1 --skip-grant-tables --character-set-server=utf8mb3 \
    --innodb-log-file-size=16M --innodb-use-native-aio=0 --max-connections=500
}

run_sql() { mariadb --no-defaults --socket=/run/cloud/mysql.sock --execute "$*"; }

wait_until() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || exit_with_error "timed out: $*"
    sleep 0.3
  done
}
