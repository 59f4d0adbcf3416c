name: DevStack smoke test

on:
  workflow_dispatch:
  schedule:
    - cron: "23 4 * * 1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  smoke:
    runs-on: ubuntu-24.04
    # Above the sum of the steps' limits, so that a step that hangs still leaves its logs.
    timeout-minutes: 210
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - name: Clear the runner
        timeout-minutes: 15
        run: |
          # This MySQL has a root password already, and this PostgreSQL is not Ubuntu's,
          # so it clashes with the development packages that DevStack installs.
          sudo DEBIAN_FRONTEND=noninteractive apt-get purge --yes '~i~n^mysql-' '~i~n^postgresql'
          sudo rm -rf /var/lib/mysql
          # Some runners start with about 20 GB free.
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift /opt/hostedtoolcache
          docker image prune --all --force
          # RabbitMQ needs the host's name to resolve, and some images have a broken line for it.
          echo "127.0.0.1 $(hostname --short)" | sudo tee --append /etc/hosts
          df -h /opt

      - name: Install DevStack
        timeout-minutes: 60
        run: infra/devstack/setup.sh --yes

      - name: Smoke test with four workers
        timeout-minutes: 75
        run: |
          make smoke CLOUD=devstack SETTINGS='{flavor: smoke}'

      - name: Smoke test with one worker and boot volumes
        timeout-minutes: 45
        run: |
          make smoke CLOUD=devstack SETTINGS='{flavor: smoke, workers: 1, boot_volume_gb: 20}'

      - name: Collect logs without passwords
        if: failure()
        timeout-minutes: 5
        working-directory: ${{ runner.temp }}
        run: |
          passwords=/opt/stack/devstack/.localrc.password
          # Without this file DevStack never started, and the job's own log says why.
          [[ -s $passwords ]] || exit 0
          sed -E 's|.*=(.+)|s/\1/REDACTED/g|' "$passwords" >redact.sed
          # Keystone's tokens, and the iSCSI secrets that sudo logs for Cinder.
          printf '%s\n' 's/gAAAAA[[:alnum:]_=-]*/REDACTED/g' 's/\(cinder-rtstool\) .*/\1 REDACTED/' >>redact.sed

          mkdir logs
          keep() { { sudo "${@:2}" 2>&1 || true; } | sed -f redact.sed >"logs/$1.txt"; }
          keep stack cat /opt/stack/logs/stack.log
          keep services journalctl --no-pager --unit 'devstack@*'
          keep kernel journalctl --no-pager --dmesg
          keep ovn-and-qemu sh -c 'tail -n 2000 /var/log/ovn/*.log /var/log/libvirt/qemu/*.log'
          keep host sh -c 'free -m; df -h; ip address; ip route; iptables-save -c; ovn-nbctl --timeout=10 show'

      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: failure()
        with:
          name: devstack-logs
          path: ${{ runner.temp }}/logs
          if-no-files-found: ignore
          retention-days: 14
