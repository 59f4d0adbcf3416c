---
- name: Configure the file server
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    owner: "{{ item.owner | default('root') }}"
    mode: "{{ item.mode | default('0644') }}"
  loop:
    - {src: rsyncd.conf.j2, dest: "{{ common_settings_dir }}/rsyncd.conf"}
    - {src: rsyncd.secrets.j2, dest: "{{ common_settings_dir }}/rsyncd.secrets", owner: "{{ common_user }}", mode: "0400"}
    - {src: files.service.j2, dest: /etc/systemd/system/sparksweep-files.service}
  diff: false

- name: Start the file server
  # No restart is needed: rsync reads its configuration for each connection.
  ansible.builtin.systemd_service:
    name: sparksweep-files
    state: started
    enabled: true
    daemon_reload: true
