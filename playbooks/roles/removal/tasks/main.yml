---
- name: Stop Spark
  ansible.builtin.shell: |  # noqa: command-instead-of-module (the module takes no pattern)
    systemctl stop 'sparksweep-*'
    rm -f /etc/systemd/system/sparksweep-*.service /etc/systemd/system/*.wants/sparksweep-*.service
    systemctl daemon-reload
    systemctl reset-failed 'sparksweep-*'
  changed_when: true

- name: Remove the packages that were added
  # A package stays if another package now depends on it.
  ansible.builtin.shell: |
    set -eo pipefail
    [ -s {{ common_added_packages_file }} ] || exit 0
    flock --wait 3600 {{ common_software_dir }} true || true
    apt-get -o DPkg::Lock::Timeout=900 check > /dev/null
    filter_added() { grep -Fx -f {{ common_added_packages_file }} || true; }
    dpkg-query --show --showformat='${Package}\n' | filter_added | xargs -r apt-mark auto > /dev/null
    apt-get --simulate autoremove \
      -o APT::AutoRemove::SuggestsImportant=false -o APT::AutoRemove::RecommendsImportant=false |
      awk '$1 == "Remv" {print $2}' | filter_added | DEBIAN_FRONTEND=noninteractive xargs -r dpkg --purge
  args:
    executable: /bin/bash
  changed_when: true

- name: Remove the cluster's nodes from /etc/hosts
  ansible.builtin.blockinfile:
    path: /etc/hosts
    marker: "{{ common_hosts_marker }}"
    state: absent

- name: Remove the service user
  ansible.builtin.user:
    name: "{{ common_user }}"
    state: absent

- name: Remove the files
  # The settings directory is last: a repeated teardown identifies the machine by the owner file in it.
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ common_home_dir }}"
    - "{{ common_software_dir }}"
    - "{{ common_lock_file }}"
    - "{{ common_apt_periodic_file }}"
    - "{{ common_needrestart_file }}"
    - "{{ common_settings_dir }}"
