---
- name: Create the settings directory
  ansible.builtin.file:
    path: "{{ common_settings_dir }}"
    state: directory
    mode: "0755"

- name: Write the owner file
  # This comes first, so that a teardown also finds a partial installation.
  ansible.builtin.copy:
    content: "{{ system_owner }}\n"
    dest: "{{ common_settings_dir }}/owner"
    mode: "0644"

- name: Disable automatic upgrades and restarts
  ansible.builtin.import_tasks: disable_upgrades.yml

- name: Check for missing packages
  ansible.builtin.command:
    argv: "{{ ['dpkg-query', '--show', '--showformat=${db:Status-Status}\\n'] + system_packages }}"
    expand_argument_vars: false
  register: system_package_status
  changed_when: false
  failed_when: false

- name: Install missing packages
  ansible.builtin.include_tasks: packages.yml
  when: system_package_status.stdout_lines != ['installed'] * system_packages | length

- name: Add the service user
  ansible.builtin.user:
    name: "{{ common_user }}"
    system: true
    home: "{{ common_home_dir }}"
    skeleton: /dev/null
    shell: /usr/sbin/nologin

- name: Add the cluster's nodes to /etc/hosts
  # Spark does forward and reverse lookups, and a cloud's DNS server may answer neither.
  ansible.builtin.blockinfile:
    path: /etc/hosts
    marker: "{{ common_hosts_marker }}"
    block: "{{ lookup('ansible.builtin.template', 'hosts.j2') }}"

- name: Store the cluster's secret
  ansible.builtin.copy:
    src: "{{ system_secret_file }}"
    dest: "{{ common_settings_dir }}/secret"
    owner: "{{ common_user }}"
    mode: "0400"

- name: Serve files to the workers
  ansible.builtin.include_tasks: file_server.yml
  when: common_is_master
