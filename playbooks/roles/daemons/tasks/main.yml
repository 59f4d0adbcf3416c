---
- name: Create Spark's configuration directory
  ansible.builtin.file:
    path: "{{ daemons_conf_dir }}"
    state: directory
    mode: "0755"

- name: Configure Spark
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    group: "{{ common_user }}"
    mode: "{{ item.mode }}"
  loop: "{{ daemons_files }}"
  diff: false

- name: Check whether the daemon was started with the current configuration
  # A handler would be lost if the play were killed here, so the unit records the checksums when it starts.
  ansible.builtin.command: sha256sum --check --status /run/{{ daemons_unit }}/started-from
  register: daemons_checksum_result
  changed_when: false
  failed_when: false

- name: Start Spark's master
  ansible.builtin.systemd_service: &start
    name: "{{ daemons_unit }}"
    state: "{{ 'restarted' if daemons_checksum_result.rc else 'started' }}"
    enabled: true
    daemon_reload: "{{ daemons_checksum_result.rc != 0 }}"
  when: common_is_master

- name: Wait until the master is reachable
  # A worker that finds no master has a long retry delay.
  ansible.builtin.wait_for:
    host: "{{ common_master_address }}"
    port: "{{ common_master_port }}"
    timeout: 180
    msg: >-
      Spark's master at {{ common_master_address }}:{{ common_master_port }} is unreachable from this node.
      The nodes must be open to each other on all TCP ports.
  when: not common_is_master and daemons_checksum_result.rc != 0

- name: Start Spark's workers
  ansible.builtin.systemd_service: *start
  when: not common_is_master
