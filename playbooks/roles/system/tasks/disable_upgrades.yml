---
- name: Disable automatic upgrades
  ansible.builtin.copy:
    content: |
      APT::Periodic::Enable "0";
    dest: "{{ common_apt_periodic_file }}"
    mode: "0644"

- name: Wait for cloud-init and for a running upgrade
  # cloud-init exits with 2 after a recoverable error, and with 1 after any other. The latter often comes
  # from a vendor script, so it is only reported: a later task fails if it needs what is broken.
  ansible.builtin.shell: |
    if [ -d /run/cloud-init ]; then
      timeout 900 cloud-init status --wait --long
      case $? in
        1) echo "note: cloud-init reports an error. On the node, see: cloud-init status --long" ;;
        124) echo "cloud-init has not finished after 15 minutes." >&2; exit 1 ;;
      esac
    fi
    for second in $(seq 1800); do
      [ -z "$(systemctl list-units --no-legend --state=activating 'apt-daily*.service')" ] && exit 0
      sleep 1
    done
    echo "An automatic upgrade is still running after 30 minutes." >&2
    exit 1
  changed_when: false

- name: Check whether needrestart is installed
  ansible.builtin.stat:
    path: "{{ common_needrestart_file | dirname }}"
  register: system_needrestart

- name: Prevent a manual upgrade from restarting Spark
  ansible.builtin.copy:
    content: |
      $nrconf{override_rc}{qr(^sparksweep-)} = 0;
    dest: "{{ common_needrestart_file }}"
    mode: "0644"
  when: system_needrestart.stat.exists
